"""The stage that scores a corpus with one classifier, and acts on the scores."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from ...core.artifacts import Draft, Outcome
from ...core.documents import add_up
from ...core.lots import cutoff, drawn
from ..filters.language import CODE, ENGLISH
from ..jobs import Jobs
from ..shards import Shard, conclude
from .judges import Judge
from .models import load
from .verdicts import Hearing, Verdict

COLUMNS = {"quality": ["quality"], "code": ["code_score"], "math": ["math_score"], "topic": ["topic"]}


def score_lane(role: str, judges: Sequence[Judge], lane: tuple[str, list[Shard]]) -> None:
    import torch

    device, shards = lane
    last = replace(judges[-1], models={name: replace(m, device=device) for name, m in judges[-1].models.items()})
    for shard in shards:
        Hearing(role, shard.ledger()).verdicts([*judges[:-1], last])
    load.cache_clear()
    torch.cuda.empty_cache()


def score_on_accelerators(jobs: Jobs, shards: list[Shard], role: str, judges: Sequence[Judge]) -> None:
    """A few processes take all the shards between them. The jobs that follow find the scores stored."""
    if devices := {model.device for model in judges[-1].models.values()} - {"cpu"}:
        from .devices import lanes

        found = lanes(devices.pop(), jobs.workspace.engine)[: len(shards)]
        # In the title, since a resumed stage may have another number of them.
        title = f"{judges[-1].column} in {len(found)} processes"
        dealt = [(device, shards[number :: len(found)]) for number, device in enumerate(found)]
        jobs.run(title, partial(score_lane, role, judges), dealt)


def count_shard(role: str, judges: Sequence[Judge], shard: Shard) -> dict[str, int]:
    hearing = Hearing(role, shard.ledger())
    return Counter(hearing.languages[hearing.verdicts(judges)[-1].ranked].tolist())


def sample_shard(role: str, judges: Sequence[Judge], sizes: dict[str, int], shard: Shard) -> dict[str, list[int]]:
    hearing = Hearing(role, shard.ledger())
    keys = hearing.keys(verdict := hearing.verdicts(judges)[-1])
    each = hearing.each_language(verdict.ranked)
    return {language: keys[rows & drawn(hearing.lots, sizes[language])].tolist() for language, rows in each}


def find_cutoffs(jobs: Jobs, shards: list[Shard], role: str, judges: Sequence[Judge]) -> dict[str, int]:
    judge, keys = judges[-1], defaultdict[str, list[int]](list)
    sizes = add_up(jobs.run(f"{judge.column} scores", partial(count_shard, role, judges), shards))
    for own in jobs.run(f"{judge.column} ranks", partial(sample_shard, role, judges, sizes), shards):
        for language, sample in own.items():
            keys[language] += sample
    shares = {language: top for language in keys if (top := judge.top(language)) is not None}
    return {language: cutoff(np.array(keys[language], np.uint64), top) for language, top in shares.items()}


def assign_domain(hearing: Hearing, accepted: np.ndarray, refused: np.ndarray) -> np.ndarray:
    """The classifier overrules a page's structure. Source files stay code, and code does not become maths."""
    domains = hearing.ledger.array("domain").copy()
    demoted = refused & (domains == hearing.role) & (hearing.languages != CODE)
    domains[demoted] = np.where(np.isin(hearing.languages[demoted], ENGLISH), "general", "multilingual").tolist()
    domains[accepted & (domains != "code")] = hearing.role
    return domains


def act(hearing: Hearing, verdicts: list[Verdict]) -> np.ndarray:
    """Enter the outcome in the ledger, and return the rows that passed."""
    ledger, passed = hearing.ledger, np.any([verdict.passed for verdict in verdicts], 0)
    if hearing.role == "topic":
        topics = np.select([verdict.passed for verdict in verdicts], [verdict.labels for verdict in verdicts], None)  # type: ignore[call-overload]
        ledger.record(pa.table({"topic": pa.array(topics, pa.string())}))
        return passed
    refused = np.any([verdict.scored & ~verdict.passed for verdict in verdicts], 0)
    if hearing.role == "quality":
        ledger.drop(refused, "low_quality")
    else:
        ledger.record(pa.table({"domain": pa.array(assign_domain(hearing, passed & ~refused, refused), pa.string())}))
    return passed & ~refused


def judge_shard(role: str, judges: Sequence[Judge], draft: Draft, shard: Shard) -> dict[str, Any]:
    hearing = Hearing(role, ledger := shard.ledger())
    verdicts = hearing.verdicts(judges)
    for judge, verdict in zip(judges, verdicts, strict=True):
        ledger.record(pa.table({judge.column: pa.array(verdict.scores, from_pandas=True)}))
    passed, judged = act(hearing, verdicts), np.any([verdict.scored for verdict in verdicts], 0)
    scored = verdicts[-1].scored
    return {
        "counts": ledger.save(draft),
        "totals": {"scored": int(scored.sum()), "spared": int((judged & ~scored).sum())},
        "sum": float(verdicts[-1].scores[scored].sum(dtype=np.float64)),
        "judged": Counter(hearing.languages[judged].tolist()),
        "passed": Counter(hearing.languages[passed].tolist()),
        "topics": Counter(ledger.array("topic")[passed].tolist()) if role == "topic" else {},
    }


def run(jobs: Jobs, shards: list[Shard], role: str, planned: Sequence[Judge]) -> Outcome:
    if any(model.is_transformer for judge in planned for model in judge.models.values()):
        jobs.small = False
    judges: list[Judge] = []
    for judge in planned:
        score_on_accelerators(jobs, shards, role, [*judges, judge])
        cutoffs = find_cutoffs(jobs, shards, role, [*judges, judge]) if judge.config.top else {}
        judges.append(replace(judge, cutoffs=cutoffs))
    parts = jobs.run("shards", partial(judge_shard, role, judges, jobs.draft), shards)
    totals, judged, passed, topics = (
        add_up(part[name] for part in parts) for name in ("totals", "judged", "passed", "topics")
    )
    metrics = {
        "scored": totals["scored"],
        "spared": totals["spared"],
        "mean": sum(part["sum"] for part in parts) / totals["scored"] if totals["scored"] else None,
        "by_language": {language: {"judged": n, "passed": passed[language]} for language, n in judged.most_common()},
    }
    config, notices = judges[-1].config, []
    if not judged and (config.model or config.threshold or config.top):
        notices.append(f"corpus.{role} scored no document: none is in a language that it reads.")
    return {
        "counts": conclude(jobs.draft, f"the {role} classifier", shards, [part["counts"] for part in parts]),
        "metrics": metrics | ({"topics": dict(topics.most_common())} if role == "topic" else {}),
        "notices": notices,
        "columns": COLUMNS[role],
    }
