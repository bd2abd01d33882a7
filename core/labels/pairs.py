"""A blind pair, a person's label for it, and the ranking that the two make."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ..artifacts import digest
from ..dialogs import STRENGTHS, question, reply
from ..documents import Counts, tally
from ..messages import BadLayout, Row
from ..records.cells import snake_case

CHOICES = ("a", "b", "tie", "skip")
MAX_EDIT = 1 << 20


class Label(NamedTuple):
    choice: str
    strength: str = ""
    edited: str = ""
    """The chosen answer as the person would have it."""


def blind_pair(row: Row, one: str, other: str) -> Row:
    """Its id and its order follow from its content alone, so neither tells which model wrote what."""
    asked = question(row)
    a, b = sorted((one, other), key=lambda text: digest(asked, text))
    # The letters keep a spreadsheet from reading the id as a number.
    return {"id": f"pair-{digest(asked, a, b)[:16]}", **asked, "a": a, "b": b}


def read_label(values: Mapping[str, Any]) -> Label:
    choice, strength, edited = (str(values.get(name) or "").strip() for name in Label._fields)
    if choice.lower() not in CHOICES:
        raise BadLayout(f'"choice" is {choice[:40]!r}, but should be one of {", ".join(CHOICES)}.')
    if strength and snake_case(strength) not in STRENGTHS:
        raise BadLayout(f'"strength" is {strength[:40]!r}, but should be empty or one of {", ".join(STRENGTHS)}.')
    if edited and choice.lower() not in ("a", "b"):
        raise BadLayout('"edited" is a better version of the chosen answer, so "choice" should be a or b.')
    if len(edited) > MAX_EDIT:
        raise BadLayout(f'"edited" is longer than {MAX_EDIT:,} characters.')
    return Label(choice.lower(), snake_case(strength), edited.replace("\r\n", "\n"))


def rank_pairs(pairs: Sequence[Row], labels: Sequence[Label | None]) -> tuple[list[Row], Counts]:
    """None stands for a verdict that could not be read."""
    rankings, dropped = [], Counter[str]()
    for pair, label in zip(pairs, labels, strict=True):
        if not label or label.choice not in ("a", "b"):
            dropped[{"tie": "tied", "skip": "skipped"}[label.choice] if label else "no_verdict"] += 1
            continue
        chosen, rejected = (pair[side] for side in ("ab" if label.choice == "a" else "ba"))
        ranking = question(pair) | {"chosen": reply(chosen), "rejected": reply(rejected)}
        if label.edited not in ("", chosen, rejected):
            ranking["edited"] = reply(label.edited)
        if label.strength:
            ranking["strength"] = label.strength
        rankings.append(ranking)
    return rankings, tally(len(rankings), dropped)
