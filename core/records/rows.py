"""One row of a table, or the reason why it could not be read."""

from collections.abc import Iterator
from typing import Any, NamedTuple

MAX_ROW_BYTES = 1 << 25
REST_UNREAD = "The rest of the file is not read"
TOO_LONG = f"the row is longer than {MAX_ROW_BYTES >> 20} MB"
MAX_BLANK_LINES = 100_000
TOO_BLANK = f"more than {MAX_BLANK_LINES:,} blank lines follow each other. {REST_UNREAD}"


class Row(NamedTuple):
    place: str
    """Such as "line 212"."""
    position: int
    """Tells the row from the file's others, however the file is split."""
    values: dict[str, Any]


class BadRow(NamedTuple):
    place: str
    position: int
    cause: str
    reason: str = "bad_row"
    """What a corpus counts it as."""


class Unreadable(Exception):
    """Its arguments are the cause, and the reason for the drop. Nothing after it is read."""


def texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value.encode(errors="replace").decode()
    elif isinstance(value, dict | list | tuple):
        for part in value.values() if isinstance(value, dict) else value:
            yield from texts_in(part)
