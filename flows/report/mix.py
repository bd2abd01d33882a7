"""Each phase's mix: the shares that the corpus has, those that were wanted, and those that training has had."""

from collections import Counter, defaultdict

import numpy as np

from ...core.mix.dealing import dealt, grow
from ...core.mix.loader import PLAN
from ...core.storage import read_json
from ...models.pretrain.stages import TITLES
from .job import Job, Row, Stage
from .logs import Log

MOST_GROUPS = 30
CHANGE = "after_"


def shares(amounts: dict[str, float]) -> dict[str, float]:
    total = sum(amounts.values())
    return {name: amount / total for name, amount in amounts.items()} if total else {}


def batches(job: Job, logs: dict[str, Log], phases: list[str]) -> dict[str, list[tuple[int, int]]]:
    """For each phase, the sequences and the length of every run of steps with one shape of batch."""
    firsts = {"initial": 0} | {name: int(name.removeprefix(CHANGE)) for name in phases if name.startswith(CHANGE)}
    names, found, seen = {title: name for name, title in TITLES.items()}, defaultdict(list), 0.0
    for stage in (own for own in job.stages if own.kind == "pretrain"):
        if not len((log := logs[stage.artifact.key])["tokens"]):
            break
        sizes, seen = np.diff(log["tokens"], prepend=seen), log["tokens"][-1]
        own = firsts if names[stage.name] == "initial" else {names[stage.name]: 0}
        mixes = np.searchsorted(list(own.values()), log["tokens"] - sizes, "right") - 1
        starts = np.flatnonzero(np.diff([mixes, sizes, log["length"]], prepend=-1).any(0))
        for start, tokens in zip(starts, np.add.reduceat(sizes, starts), strict=True):
            found[list(own)[mixes[start]]].append((int(tokens / log["length"][start]), int(log["length"][start])))
    return found


def trained_on(mix: Stage, runs: list[tuple[int, int]]) -> dict[str, float]:
    """The loader's dealing is arithmetic, so it can be gone through again without the tokens."""
    if not (runs and mix.files(PLAN)):
        return {}
    parts = [part for part in read_json(mix.artifact.path / PLAN)["parts"] if part["weight"]]
    groups, tokens = defaultdict(list), Counter[str]()
    for leaf, part in enumerate(parts):
        groups[part["group"]].append((part["weight"], leaf))
    _, tree = grow([grow(leaves) for leaves in groups.values()])
    for sequences, length in runs:
        for leaf, count in dealt(tree, sequences).items():
            tokens[parts[leaf]["group"]] += count * length
    return dict(tokens)


def phase_of(name: str, mix: Stage, budget: int, trained: dict[str, float]) -> Row:
    supply, weights = mix.metrics["tokens"], mix.metrics["weights"]
    natural, achieved = shares(supply), shares(trained) or weights
    config = mix.manifest.get("config")
    wanted = (shares(config["weights"]) or natural) if config else weights
    tokens = trained or {group: share * budget for group, share in weights.items()}
    groups = [
        {"group": group, "natural": natural.get(group, 0), "wanted": share, "achieved": achieved.get(group, 0)}
        | {"tokens": round(tokens.get(group, 0)), "epochs": tokens.get(group, 0) / supply.get(group, 1)}
        for group, share in Counter(wanted).most_common(MOST_GROUPS)
    ]
    return {"phase": name, "trained": round(sum(trained.values())), "budget": budget, "groups": groups}


def mix(job: Job, logs: dict[str, Log]) -> Row | None:
    if job.is_experiment:
        return None
    if budget := job.last("budget"):
        mixes, budgets = {own.artifact.key: own for own in job.done("mix")}, budget.metrics["budgets"]
        made = {name: mixes[key] for name, key in budget.manifest["inputs"].items() if key in mixes}
        runs = batches(job, logs, list(budgets))
        return {
            "phases": [phase_of(name, own, budgets[name], trained_on(own, runs[name])) for name, own in made.items()]
        }
    if (source := job.last("tokens") or job.last("corpus")) and (domains := source.metrics.get("domains")):
        unit = "tokens" if source.kind == "tokens" else "documents"
        return {"phases": [], "unit": unit, "domains": Counter(domains).most_common()}
    return None
