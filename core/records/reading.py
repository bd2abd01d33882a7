"""A table's rows, whatever its format."""

from collections.abc import Iterator
from typing import IO, Any

from ..errors import UserError
from ..files import File, open_file
from ..files.formats import Format
from ..files.unpacking import Unpacked
from .arrow_rows import read_batches
from .csv_rows import read_csv
from .json_rows import holds_lines, read_lines, read_values
from .rows import BadRow, Row

COLUMNAR = (Format.PARQUET, Format.ARROW)
TABLES = (Format.JSON, Format.JSONL, Format.CSV, Format.TSV, *COLUMNAR)


def read_records(file: File) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each row with its place, such as "prefs.jsonl, line 212". A bad row is an error."""
    for row in read_rows(file):
        if isinstance(row, BadRow):
            raise UserError(f"{file.name}, {row.place}: {row.cause}.")
        yield f"{file.name}, {row.place}", row.values


def read_rows(file: File) -> Iterator[Row | BadRow]:
    """Good and bad rows alike, for callers that skip and count the bad ones."""
    format, compression = file.form
    if format not in TABLES:
        endings = ", ".join(f".{table}" for table in TABLES)
        raise UserError(f"{file.name} is not a table that herder reads. Its name should end in one of {endings}.")
    with open_file(file) as raw:
        yield from _columnar_rows(raw, format) if format in COLUMNAR else text_rows(Unpacked(raw, compression), format)


def text_rows(stream: Unpacked, format: Format) -> Iterator[Row | BadRow]:
    if format in (Format.CSV, Format.TSV):
        return read_csv(stream, "\t,;|" if format == Format.TSV else ",;\t|")
    return read_lines(stream) if holds_lines(stream) else read_values(stream)


def _columnar_rows(raw: IO[bytes], format: Format) -> Iterator[Row | BadRow]:
    for part in read_batches(raw, format):
        if isinstance(part, BadRow):
            yield part
            continue
        first, batch = part
        try:
            rows = batch.to_pylist()
        except OverflowError:
            yield BadRow(f"rows {first} to {first + len(batch) - 1}", first, "a date is outside the years 1 to 9999")
        else:
            yield from (Row(f"row {number}", number, values) for number, values in enumerate(rows, first))
