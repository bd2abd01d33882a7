"""What readers find in a file."""

import re
from datetime import UTC, datetime
from typing import Any, NamedTuple

import pyarrow as pa

# Python alone would take some counts of milliseconds for dates.
ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d|\d{8}(T|$)")


class Page(NamedTuple):
    html: bytes
    charset: str | None


class Document(NamedTuple):
    id: str
    url: str
    date: datetime | None
    source: str
    content: Page | str
    extra: dict[str, Any] | pa.RecordBatch | None = None
    """The input's other columns. Those of Parquet stay in Arrow, and so keep their types."""
    extra_bytes: int = 0
    file_name: str = ""
    """Set if the document is a whole file, whose name may show that it is code."""


class Drop(NamedTuple):
    id: str
    url: str
    reason: str


class Notice(NamedTuple):
    """Damage, or anything else about a file that its owner should hear."""

    file: str
    place: str
    cause: str

    def __str__(self) -> str:
        return f"{self.file}{self.place and ', '}{self.place}: {self.cause}."


Item = Document | Drop | Notice


def parse_date(value: str) -> datetime | None:
    """ISO 8601 only: 01/02/2024 is ambiguous. A time without a zone is taken as UTC."""
    if not ISO_DAY.match(value):
        return None
    try:
        moment = datetime.fromisoformat(value)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        return None
