"""Each score's rule: the documents that it judged, and the thresholds that held for them."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...core.recipe.classifiers import OTHER
from ...core.recipe.filters import Heuristics
from ...pipelines.filters.thresholds import judged_by, limits_for, rules
from ...pipelines.shards import Ledger
from .job import Job, Row

CAUSE = re.compile(r"(\w+) is (under|over) ([-+.\de]+)")
CLASSIFIERS = {"quality": "quality", "code": "code_score", "math": "math_score", "topic": "topic_score"}


class Limit(NamedTuple):
    side: str
    """`min` or `max`."""
    value: float


@dataclass
class Score:
    judged: np.ndarray | bool = False
    reasons: set[str] = field(default_factory=set)
    limits: dict[Limit, list[str]] = field(default_factory=lambda: defaultdict(list))
    """Each with the languages for which it holds, or none if that is all."""
    limitless: bool = False
    """Whether `limits` is empty because there are none, and not because they are unknown."""


Scores = defaultdict[str, Score]


def add_heuristics(scores: Scores, config: Heuristics, table: pa.Table) -> None:
    ledger = Ledger(None, table)  # type: ignore[arg-type]
    names = pc.binary_join_element_wise(ledger["language"], ledger["domain"], " ", null_handling="replace")
    groups, numbers = names.dictionary_encode().dictionary.to_pylist(), names.dictionary_encode().indices.to_numpy()
    languages, domains = zip(*(group.rpartition(" ")[::2] for group in groups), strict=True)
    limits = [limits_for(config, *group) if group[1] else {} for group in zip(languages, domains, strict=True)]

    def by_row(setting: str) -> np.ndarray:
        return np.array([own.get(setting) for own in limits], float)[numbers]

    books = by_row("book_words")
    for setting, (name, reason) in rules().items():
        if name not in table.column_names:
            continue
        judged = ~np.isnan(by_row(setting) + ledger.array(name)) & judged_by(setting, ledger, books)
        scores[name].judged |= judged
        scores[name].reasons.add(reason)
        sizes, side = np.bincount(numbers[judged]), "min" if "min_" in setting else "max"
        for number in np.argsort(-sizes, stable=True)[: np.count_nonzero(sizes)]:
            scores[name].limits[Limit(side, limits[number][setting])].append(languages[number])


def lowest_passed(name: str, table: pa.Table) -> dict[str, float]:
    """By language, the commonest first. What passes a cascade gets a score from the model after it."""
    refused = pc.field("quality").is_null() if name.endswith("_cascade") else pc.field("reason").isin(["low_quality"])
    passed = table.filter(~refused & pc.field(name).is_valid())
    groups = passed.group_by("language", use_threads=False).aggregate([(name, "min"), (name, "count")])
    return {
        own["language"]: own[f"{name}_min"] for own in groups.sort_by([(f"{name}_count", "descending")]).to_pylist()
    }


def classifier(name: str, config: Row | None, table: pa.Table) -> Score:
    """Only quality drops documents. The others give them a domain or a topic."""
    drops, thresholds, tops = name.startswith("quality"), *((config or {}).get(own, {}) for own in ("threshold", "top"))
    score = Score(True, {"low_quality"} if drops else set(), limitless=bool(drops and config and not thresholds | tops))
    for language, lowest in thresholds.items():
        score.limits[Limit("min", lowest)] += [language] * (language != OTHER)
    # A top share has no threshold but the lowest score that passed.
    for language, lowest in lowest_passed(name, table).items() if drops and tops else ():
        if tops.get(language, tops.get(OTHER, 1)) < 1:
            score.limits[Limit("min", lowest)].append(language)
    return score


def add_causes(scores: Scores, table: pa.Table) -> None:
    """A drop names the limit that it broke, which is all that is known of a rule whose settings are not at hand."""
    known = set(scores)
    for own in table.group_by(["reason", "cause"], use_threads=False).aggregate([]).to_pylist():
        if (found := CAUSE.fullmatch(own["cause"] or "")) and found[1] not in known:
            scores[found[1]].judged = True
            scores[found[1]].reasons.add(own["reason"])
            scores[found[1]].limits[Limit("min" if found[2] == "under" else "max", float(found[3]))] += []


def scores_of(job: Job, table: pa.Table) -> Scores:
    scores, columns = defaultdict[str, Score](Score), table.column_names
    configs = {stage.kind: stage.manifest.get("config") for stage in job.stages if stage.manifest}
    for role, name in CLASSIFIERS.items():
        config = configs.get(role)
        for column, own in ((name, config), (f"{role}_cascade", (config or {}).get("cascade"))):
            if column in columns:
                scores[column] = classifier(column, own, table)
    if config := configs.get("language"):
        limits = {Limit("min", config["min_score"]): list[str]()} if config["min_score"] else {}
        scores["language_score"] = Score(True, {"uncertain_language"}, limits, not limits)
    if minhash := (configs.get("dedup") or {}).get("minhash"):
        scores["similarity"] = Score(True, {"near_duplicate"}, {Limit("max", minhash["threshold"]): []})
    if (config := configs.get("heuristics")) and "words" in columns:
        add_heuristics(scores, Heuristics.model_validate(config), table)
    for stage in job.done("filters")[-1:]:
        for name, config in zip(stage.manifest["columns"], stage.manifest["config"]["filters"], strict=True):
            scores[name] = Score(True, {name}, limitless=True)
            for group, own in [("", config), *config["languages"].items(), *config["domains"].items()]:
                for side in (side for side in ("min", "max") if own.get(side) is not None):
                    scores[name].limits[Limit(side, own[side])] += [group] * bool(group)
    add_causes(scores, table)
    return scores
