"""The stages of `herder curate`. Grades are stored, so a new threshold grades nothing again."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...core.artifacts import Artifact, Draft, Outcome, Source, Step, digest
from ...core.batches import rows_of
from ...core.dialogs import Row, messages_of
from ...core.documents import Counts, tally
from ...core.inputs import find_inputs, find_model
from ...core.jsonl import write_jsonl
from ...core.recipe.dialogs import Curation
from ...core.recipe.evaluation import Judge
from ...core.records import read_records
from ...core.records.reading import tables_among
from ...core.workspace import Workspace
from ..judge.judging import find_judge
from ..steps import model_step

RULES = ("max_emoji", "max_exclamations", "max_apologies")
SELECTION = ("reward_top", "similarity", "max_topic_share")


def curate_dialogs(
    workspace: Workspace, config: Curation, dialogs: Sequence[Artifact], reward: Source | None, judge: Judge
) -> Artifact:
    """`dialogs.jsonl` with their grades, and `dropped.jsonl` with their reasons. A grade needs its grader."""
    clean = apply_rules(workspace, config, dialogs)
    grades = [grade_by_reward(workspace, clean, reward)] if reward else []
    grades += [grade_by_judge(workspace, clean, judge, config.topics)] if judge.model else []
    vectors = embed(workspace, clean, find_model(config.embeddings)) if config.embeddings else None
    return keep_best(workspace, config, clean, grades, vectors)


def write_verdicts(folder: Path, rows: Sequence[Row]) -> Counts:
    write_jsonl(folder / "dialogs.jsonl", kept := [row for row in rows if "reason" not in row])
    write_jsonl(folder / "dropped.jsonl", dropped := [row for row in rows if "reason" in row])
    return tally(len(kept), Counter(row["reason"] for row in dropped))


def apply_rules(workspace: Workspace, config: Curation, dialogs: Sequence[Artifact]) -> Artifact:
    benchmarks = find_inputs(workspace, config.benchmarks)

    def work(draft: Draft) -> Outcome:
        from .rules import broken_rule, prompts_in

        tables = tables_among(benchmarks.files())
        barred = {text for file in tables for _, row in read_records(file) for text in prompts_in(row)}
        rows, seen = [], set[str]()
        for dialog in rows_of(dialogs, "dialogs"):
            name = digest(messages_of(dialog), dialog.get("tools"))
            reason = "duplicate" if name in seen else broken_rule(dialog, config, barred)
            rows.append({"id": name, **dialog} | ({"reason": reason} if reason else {}))
            seen.add(name)
        return {"counts": write_verdicts(draft.path, rows)}

    inputs = {"dialogs": [artifact.key for artifact in dialogs], "benchmarks": benchmarks.key}
    return workspace.build("cleaning rules", Step("cleaned", 1, config.model_dump(include=set(RULES)), inputs), work)


def grade_by_reward(workspace: Workspace, clean: Artifact, reward: Source) -> Artifact:
    step, hardware = model_step(workspace, "grades", {}, dialogs=clean, reward=reward)

    def work(draft: Draft) -> Outcome:
        from .grading import reward_dialogs

        write_jsonl(draft.path / "grades.jsonl", reward_dialogs(reward, rows_of([clean], "dialogs"), hardware))
        return {}

    return workspace.build("grades by the reward model", step, work)


def grade_by_judge(workspace: Workspace, clean: Artifact, config: Judge, topics: Sequence[str]) -> Artifact:
    judge = find_judge(workspace, config)

    def work(draft: Draft) -> Outcome:
        from .grading import judge_dialogs

        grades = judge_dialogs(judge, rows_of([clean], "dialogs"), topics, draft.scratch)
        write_jsonl(draft.path / "grades.jsonl", grades)
        return {"metrics": {"labelled_by": f"the model {judge.chat.name}"}}

    step = Step("grades", 1, {"topics": list(topics)}, {"dialogs": clean.key, "judge": judge.key})
    return workspace.build("grades by the judge", step, work)


def embed(workspace: Workspace, clean: Artifact, model: Source) -> Artifact:
    step, hardware = model_step(workspace, "embeddings", {}, dialogs=clean, model=model)

    def work(draft: Draft) -> Outcome:
        import numpy as np

        from .grading import embed_dialogs

        rows = rows_of([clean], "dialogs")
        np.save(draft.path / "vectors.npy", embed_dialogs(model, rows, hardware) if rows else np.zeros((0, 1)))
        return {}

    return workspace.build("embeddings", step, work)


def keep_best(
    workspace: Workspace, config: Curation, clean: Artifact, grades: Sequence[Artifact], vectors: Artifact | None
) -> Artifact:
    def work(draft: Draft) -> Outcome:
        import numpy as np

        from .selection import select

        rows = rows_of([clean], "dialogs")
        for graded in grades:
            for row, own in zip(rows, rows_of([graded], "grades"), strict=True):
                row.update(own)
        for number, drop in select(rows, np.load(vectors.path / "vectors.npy") if vectors else None, config).items():
            rows[number].update(drop)
        topics = Counter(row["topic"] for row in rows if row.get("topic") and "reason" not in row)
        metrics: dict[str, Any] = {name: own for graded in grades for name, own in graded.metrics.items()}
        metrics["topics"] = dict(topics.most_common())
        notices = [] if grades else ["Quality, difficulty and topic were not graded. That takes --reward or --judge."]
        counts = write_verdicts(draft.path, rows + rows_of([clean], "dropped"))
        return {"counts": counts, "metrics": metrics, "notices": notices}

    inputs = {"dialogs": clean.key, "grades": [own.key for own in grades], "vectors": vectors and vectors.key}
    return workspace.build("curation", Step("curated", 1, config.model_dump(include=set(SELECTION)), inputs), work)
