"""A rule's scores for samples."""

import math
from collections.abc import Sequence
from functools import partial

from ...core.dialogs import Row
from ...core.errors import UserError
from ...core.inputs import Function
from .finding import in_parallel


def rule_scores(rule: Function, row: Row) -> list[float]:
    """A sample that was cut off scores 0, whatever it says."""
    question = {key: value for key, value in row.items() if key != "samples"}
    try:
        scores = [float(rule.call(question, sample["text"])) if sample["stopped"] else 0.0 for sample in row["samples"]]
        if not all(map(math.isfinite, scores)):
            raise ValueError(f"it returned {scores}")
    except Exception as error:
        asked = row["prompt"][-1]["content"][:80]
        raise UserError(f"The rule {rule.name} failed on {asked!r}: {type(error).__name__}: {error}") from None
    return scores


def apply_rule(rule: Function, rows: Sequence[Row]) -> None:
    """Give each sample its `score`."""
    for row, scores in zip(rows, in_parallel(rule, partial(rule_scores, rule), rows), strict=True):
        for sample, score in zip(row["samples"], scores, strict=True):
            sample["score"] = score
