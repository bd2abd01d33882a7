"""Documents in the rows of JSON, CSV, Excel, Parquet and Arrow files."""

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import chain, islice
from typing import IO, Any, NamedTuple

import pyarrow as pa
from pydantic_core import to_json

from ...core.errors import UserError
from ...core.files import File
from ...core.files.formats import Format
from ...core.recipe.reading import Reading
from ...core.records.arrow_rows import read_batches
from ...core.records.cells import snake_case
from ...core.records.excel_rows import read_excel
from ...core.records.json_rows import read_lines
from ...core.records.reading import COLUMNAR, text_rows
from ...core.records.rows import BadRow, Row
from .boundaries import ByteRange, open_part
from .columns import OWN_COLUMNS
from .items import Document, Drop, Item, Notice, parse_date

TRIAL_ROWS = 100


class Roles(NamedTuple):
    """The input's columns that fill herder's own, and what the others are called in the output."""

    own: dict[str, str]
    others: dict[str, str]
    raw_date: str


class ArrowRow(NamedTuple):
    place: str
    position: int
    values: dict[str, Any]
    """Only those that fill herder's own columns."""
    names: tuple[str, ...]
    extra: pa.RecordBatch
    extra_bytes: int


@lru_cache(maxsize=256)
def _roles(names: tuple[str, ...], text_column: str, url_column: str) -> Roles:
    own: dict[str, str] = {}
    for role, wanted in {
        "text": text_column,
        "url": url_column,
        "id": "id",
        "date": "date",
        "source": "source",
    }.items():
        alike = [name for name in names if snake_case(name) == snake_case(wanted)]
        if alike:
            own[role] = wanted if wanted in alike else alike[0]

    def set_aside(name: str) -> str:
        while (name := f"input_{name}") in names:
            pass
        return name

    others = {name: set_aside(name) if name in OWN_COLUMNS else name for name in names if name not in own.values()}
    return Roles(own, others, set_aside("date"))


def read_table(file: File, raw: IO[bytes], part: ByteRange | None, config: Reading) -> Iterator[Item]:
    format = file.form.format
    rows: Iterator[Row | ArrowRow | BadRow]
    if format in COLUMNAR:
        rows = _arrow_rows(file, raw, part, config)
    elif format == Format.XLSX:
        rows = read_excel(raw)
    elif stream := open_part(file, raw, part):
        rows = read_lines(stream) if stream.position else text_rows(stream, format)
    else:
        return
    if not (part and part.start):
        first = _until_text(rows, config)
        readable = [row for row in first if not isinstance(row, BadRow)]
        if file.named and readable and not _has_text(readable[-1], config):
            raise UserError(str(Notice(file.name, readable[0].place, _no_text(readable[0], config))))
        if not first and not part:
            yield Notice(file.name, "", "it holds no rows")
        rows = chain(first, rows)
    for row in rows:
        yield from _refuse(file, row) if isinstance(row, BadRow) else _read_row(file, row, config)


def _refuse(file: File, row: BadRow) -> list[Item]:
    return [Notice(file.name, row.place, row.cause), Drop(f"{file.name}#{row.position}", "", row.reason)]


def _names(row: Row | ArrowRow) -> tuple[str, ...]:
    return row.names if isinstance(row, ArrowRow) else tuple(row.values)


def _has_text(row: Row | ArrowRow, config: Reading) -> bool:
    return "text" in _roles(_names(row), config.text_column, config.url_column).own


def _no_text(row: Row | ArrowRow, config: Reading) -> str:
    names = ", ".join(" ".join(name.split())[:40] for name in _names(row)[:20]) or "nothing"
    return f'"{config.text_column}" is missing. This row has: {names}. Set `text_column` to the one with the text'


def _until_text(rows: Iterator[Row | ArrowRow | BadRow], config: Reading) -> list[Row | ArrowRow | BadRow]:
    first = []
    for row in islice(rows, TRIAL_ROWS):
        first.append(row)
        if not isinstance(row, BadRow) and _has_text(row, config):
            break
    return first


def _read_row(file: File, row: Row | ArrowRow, config: Reading) -> list[Item]:
    roles = _roles(_names(row), config.text_column, config.url_column)
    own = {role: row.values[name] for role, name in roles.own.items()}
    if "text" not in own:
        return _refuse(file, BadRow(row.place, row.position, _no_text(row, config)))
    text = "" if own["text"] is None else own["text"]
    if isinstance(text, bytes):
        # Older writers of Parquet do not mark their strings as such.
        with suppress(UnicodeDecodeError):
            text = text.decode()
    if not isinstance(text, str):
        cause = f'"{roles.own["text"]}" should be text, not {type(text).__name__}'
        return _refuse(file, BadRow(row.place, row.position, cause))
    id, url = _label(own.get("id")) or f"{file.name}#{row.position}", _label(own.get("url"))
    if len(text) * 4 > config.max_text_bytes and len(text.encode()) > config.max_text_bytes:
        return [Drop(id, url, "oversized")]
    written = _label(own.get("date"))
    date = parse_date(written)
    kept = {roles.raw_date: written} if written and not date else {}
    if isinstance(row, ArrowRow):
        extra, size = row.extra, row.extra_bytes
        for name, value in kept.items():
            extra = extra.append_column(name, [value])
    else:
        extra = {new: row.values[name] for name, new in roles.others.items()} | kept
        size = len(to_json(extra)) if extra else 0
    document = Document(id, url, date, _label(own.get("source")) or file.name, text, extra, size)
    if not kept:
        return [document]
    cause = f'the date is not written like 2024-03-15, so it is only passed on, as "{roles.raw_date}"'
    return [Notice(file.name, row.place, cause), document]


def _label(value: Any) -> str:
    if isinstance(value, dict | list):
        return to_json(value, fallback=str, bytes_mode="base64").decode()
    # pandas writes a missing value as NaN.
    return "" if value is None or value != value else str(value).strip()


def _dates_as_text(column: pa.Array) -> pa.Array:
    """Arrow holds years that Python cannot. Its times are in UTC whatever their zone."""
    if pa.types.is_timestamp(column.type):
        return column.cast(pa.timestamp(column.type.unit)).cast(pa.string())
    return column.cast(pa.string()) if pa.types.is_date(column.type) else column


def _arrow_rows(file: File, raw: IO[bytes], part: ByteRange | None, config: Reading) -> Iterator[ArrowRow | BadRow]:
    for found in read_batches(raw, file.form.format, *(part or ())):
        if isinstance(found, BadRow):
            yield found
            continue
        first, batch = found
        names = tuple(batch.schema.names)
        roles = _roles(names, config.text_column, config.url_column)
        extra = batch.select(list(roles.others)).rename_columns(list(roles.others.values()))
        # A copy, since slices of the original would keep its text in memory.
        extra = pa.concat_batches([extra])
        size = extra.nbytes // max(len(batch), 1)
        own = pa.table({name: _dates_as_text(batch[name]) for name in roles.own.values()})
        for index, values in enumerate(own.to_pylist() or [{}] * len(batch)):
            yield ArrowRow(f"row {first + index}", first + index, values, names, extra.slice(index, 1), size)
