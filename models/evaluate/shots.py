"""Solved examples. All questions get the same ones, so those are computed once."""

import random
from collections.abc import Sequence

from ...core.dialogs import Row
from ...core.errors import UserError


def question_of(row: Row) -> object:
    return row.get("prompt") or row["context"]


def draw_shots(rows: Sequence[Row], pool: Sequence[Row], count: int, seed: int) -> list[list[Row]]:
    """For each row its examples, of which none is its own question."""
    if not count:
        return [[] for _ in rows]
    distinct = list({str(question_of(row)): row for row in pool}.values())
    drawn = random.Random(f"shots {seed}").sample(distinct, len(distinct))[: count + 1]
    shots = [[shot for shot in drawn if question_of(shot) != question_of(row)][:count] for row in rows]
    if (fewest := min(map(len, shots))) < count:
        raise UserError(f"There are only {fewest} other solved rows for {count} shots. Name more as eval.examples.")
    return shots
