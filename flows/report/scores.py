"""A histogram of each score, over the documents that its rule judged, with the thresholds that held for them."""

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

BINS, TAIL, LONG_TAILED = 36, 0.002, 200
PASSING = {"min": -0.5, "max": 0.5}
"""For a score that is a count: from a limit to the edge between the counts that pass and those that fail."""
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
    settings_known: bool = True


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
        sizes = np.bincount(numbers[judged])
        for number in np.argsort(-sizes, stable=True)[: np.count_nonzero(sizes)]:
            scores[name].limits[Limit("min" if "min_" in setting else "max", limits[number][setting])] += [
                languages[number]
            ]


def add_classifier(score: Score, name: str, config: Row, table: pa.Table) -> None:
    score.judged = True
    for language, lowest in config["threshold"].items():
        score.limits[Limit("min", lowest)] += [language] * (language != OTHER)
    if not name.startswith("quality"):
        return
    score.reasons.add("low_quality")
    # A top share has no threshold but the lowest score that passed.
    passed = table.filter(
        (pc.field("reason").is_null() | (pc.field("reason") != "low_quality")) & pc.field(name).is_valid()
    )
    groups = passed.group_by("language", use_threads=False).aggregate([(name, "min"), (name, "count")])
    for own in groups.sort_by([(f"{name}_count", "descending")]).to_pylist() if name == "quality" else ():
        if config["top"].get(own["language"], config["top"].get(OTHER, 1)) < 1:
            score.limits[Limit("min", own[f"{name}_min"])] += [own["language"]]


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
        config = configs.get(role) or {"threshold": {}, "top": {}}
        for column, own in ((name, config), (f"{role}_cascade", config.get("cascade"))):
            if own and column in columns:
                add_classifier(scores[column], column, own, table)
                scores[column].settings_known = bool(configs.get(role))
    if config := configs.get("language"):
        limits = {Limit("min", config["min_score"]): list[str]()} if config["min_score"] else {}
        scores["language_score"] = Score(True, {"uncertain_language"}, limits)
    if minhash := (configs.get("dedup") or {}).get("minhash"):
        scores["similarity"] = Score(True, {"near_duplicate"}, {Limit("max", minhash["threshold"]): []})
    if (config := configs.get("heuristics")) and "words" in columns:
        add_heuristics(scores, Heuristics.model_validate(config), table)
    for stage in job.done("filters")[-1:]:
        for name, config in zip(stage.manifest["columns"], stage.manifest["config"]["filters"], strict=True):
            scores[name] = Score(True, {name})
            for group, own in [("", config), *config["languages"].items(), *config["domains"].items()]:
                for side in (side for side in ("min", "max") if own.get(side) is not None):
                    scores[name].limits[Limit(side, own[side])] += [group] * bool(group)
    add_causes(scores, table)
    return scores


def bin_values(values: np.ndarray, limits: list[Limit]) -> tuple[np.ndarray, Row]:
    """Each value's bin, and the bins' scale. The tails go into the bins at the ends."""
    # The rules compare in the score's own precision.
    limits = [Limit(side, float(values.dtype.type(value))) for side, value in limits]
    ends = [*np.quantile(values, [TAIL, 1 - TAIL], method="nearest").tolist(), *(limit.value for limit in limits)]
    logarithmic = bool(min(*ends, values.min()) >= 0 and max(ends) > LONG_TAILED)
    integral = not logarithmic and all((own == np.round(own)).all() for own in (values, np.array(ends)))
    forth, back = (np.log1p, np.expm1) if logarithmic else (np.positive, np.positive)
    width = (forth(max(ends)) - forth(min(ends)) or 1) / BINS
    width = np.ceil(width) if integral else width
    # An edge lies on the first limit, so no bar is on both sides of it. A score at the limit passes.
    side, anchor = limits[0] if limits else ("min", min(ends))
    offsets = (forth(np.append(values, ends).astype(float)) - forth(float(anchor))) / width
    places = np.floor(offsets) if side == "min" else np.ceil(offsets) - 1
    # However few it drops, both sides of a limit are seen.
    first, last = (pick([*places[len(values) :], *[-1, 0] * bool(limits)]) for pick in (min, max))
    edges = back(forth(float(anchor)) + np.arange(first, last + 2) * width) + integral * PASSING[side]
    scale = {"edges": edges.tolist(), "logarithmic": logarithmic, "integral": integral}
    return (places[: len(values)].clip(first, last) - first).astype(int), scale


def histograms(job: Job, table: pa.Table) -> list[Row]:
    """Those whose rules dropped the most come first."""
    found, kept = [], np.asarray(table["reason"].is_null())
    for name, score in scores_of(job, table).items():
        values = table[name].to_numpy() if name in table.column_names else np.full(len(table), np.nan)
        if not (rows := np.isfinite(values) & score.judged).any():
            continue
        own = np.asarray(pc.is_in(table["reason"], pa.array(list(score.reasons), pa.string())))
        places, scale = bin_values(values[rows], list(score.limits))
        fates, bins = {"kept": kept, "dropped": own, "dropped_otherwise": ~kept & ~own}, len(scale["edges"]) - 1
        counts = {fate: np.bincount(places[mask[rows]], minlength=bins).tolist() for fate, mask in fates.items()}
        limits = [
            limit._asdict()
            | {"edge": limit.value + scale["integral"] * PASSING[limit.side], "holds_for": list(dict.fromkeys(groups))}
            for limit, groups in score.limits.items()
        ]
        found.append(
            {"score": name, "judged": int(rows.sum()), "dropped": sum(counts["dropped"]), "counts": counts, **scale}
            | {"limits": limits, "settings_known": score.settings_known}
            | {"classifier": name.endswith(("quality", "_score", "_cascade"))}
        )
    return sorted(found, key=lambda own: -own["dropped"])
