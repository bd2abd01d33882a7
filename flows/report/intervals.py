"""An evaluation's score, and its gain on another, with 95% intervals."""

from collections.abc import Sequence

import numpy as np

from ...core.jsonl import read_jsonl
from ...models.evaluate.estimates import Mean, difference, mean_of, student, wilson
from .job import Row, Stage

Scores = Sequence[float | None]


def answers_of(stage: Stage | None) -> list[Row]:
    return read_jsonl(*stage.files("answers.jsonl")) if stage else []


def scores_of(stage: Stage | None, measure: str) -> Scores:
    samples = [row["samples"][0] for row in answers_of(stage)]
    return [float(own["score"] >= 1) if measure == "pass_rate" else own.get(measure) for own in samples]


def share(value: float | None, count: int | None) -> Row | None:
    if value is None:
        return None
    return {"value": value, "interval": wilson(Mean(value, np.zeros(count))) if count else None}


def estimate(measure: str, metrics: Row, count: int | None, stage: Stage | None) -> Row | None:
    if measure == "pass_rate" or measure not in metrics:
        return share(metrics.get(measure), count)
    rows = [{"scores": {measure: own}} for own in scores_of(stage, measure) if own is not None]
    return {"value": metrics[measure], "interval": student(mean_of(rows, measure)) if rows else None}


def paired(scores: Scores, others: Scores, measure: str) -> Row | None:
    """By prompt, which gives a closer interval than the two scores' own would."""
    pairs = [pair for pair in zip(scores, others, strict=False) if None not in pair]
    if not pairs or len(scores) != len(others):
        return None
    # The name tells `difference` that these are passes.
    name = "accuracy" if measure == "pass_rate" else measure
    first, second = ([{"scores": {name: pair[side]}} for pair in pairs] for side in (0, 1))
    found = difference(first, second, name)
    return {"value": found["difference"], "interval": found["interval"]}


def gain(stage: Stage | None, other: Stage | None, measure: str) -> Row | None:
    return paired(scores_of(stage, measure), scores_of(other, measure), measure)
