"""What a document is made of, and how those that go are counted."""

from collections import Counter
from collections.abc import Iterable, Mapping
from enum import IntEnum
from typing import NamedTuple, TypedDict


class Kind(IntEnum):
    """What a span of text is. Rules for prose leave these alone."""

    CODE = 1
    FORMULA = 2
    TABLE = 3


class Span(NamedTuple):
    """A half-open range of a text's UTF-8 bytes. A text's spans are sorted, and do not overlap."""

    start: int
    end: int
    kind: Kind


class Counts(TypedDict):
    read: int
    kept: int
    dropped: dict[str, int]


def tally(kept: int, dropped: dict[str, int]) -> Counts:
    reasons = {reason: count for reason, count in sorted(dropped.items()) if count}
    return {"read": kept + sum(reasons.values()), "kept": kept, "dropped": reasons}


def add_up(parts: Iterable[Mapping[str, int]]) -> Counter[str]:
    """Without the names whose sum is 0."""
    total = Counter[str]()
    for part in parts:
        total.update(+Counter(part))
    return total


def add_counts(parts: Iterable[Counts]) -> Counts:
    kept, dropped = 0, Counter[str]()
    for part in parts:
        kept += part["kept"]
        dropped.update(part["dropped"])
    return tally(kept, dropped)
