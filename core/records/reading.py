"""A table's rows, whatever its format."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import IO, Any

from ..errors import UserError
from ..files import File, open_file
from ..files.formats import Format, ending_of
from ..files.text import read_text
from ..files.unpacking import Unpacked
from .arrow_rows import read_batches
from .csv_rows import read_csv
from .excel_rows import read_excel
from .json_rows import SNIFF_BYTES, read_json
from .json_tables import read_json_table
from .rows import BadRow, Row

COLUMNAR = (Format.PARQUET, Format.ARROW)
TABLES = (Format.JSON, Format.JSONL, Format.CSV, Format.TSV, Format.XLSX, *COLUMNAR)
BOOKKEEPING = ("dataset_info.json", "dataset_infos.json")
MAX_LINES_BYTES = 1 << 28
# Notepad adds .txt to any name, and Excel gives it to a table with tabs.
JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"|\s*\[\s*"')
HEADER = re.compile(r'\s*("?\w+"?([,;]"?\w+"?)+|[^\r\n]*\S\t\S[^\r\n]*|(?i:text|prompt))[\r\n]')


def read_records(file: File) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each row with its place, such as "prefs.jsonl, line 212". A bad row is an error."""
    for row in read_rows(file):
        if isinstance(row, BadRow):
            raise UserError(f"{file.name}, {row.place}: {row.cause}.")
        yield f"{file.name}, {row.place}", row.values


def read_rows(file: File) -> Iterator[Row | BadRow]:
    """Good and bad rows alike, for callers that skip and count the bad ones."""
    for row in _stored_rows(file):
        if isinstance(row, Row):
            # pandas writes a missing value as NaN, even in a column of text.
            missing = [name for name, value in row.values.items() if isinstance(value, float) and math.isnan(value)]
            row.values.update(dict.fromkeys(missing))
        yield row


def tables_among(files: Sequence[File]) -> list[File]:
    """Of a folder, its tables and not its README, or if it has none its texts."""
    tables = {file for file in files if file.form.format in TABLES and not file.name.endswith(BOOKKEEPING)}
    with_tables = {file.origin for file in tables}
    texts = {file for file in files if file.form.format == Format.TEXT and file.origin not in with_tables}
    return [file for file in files if file.named or file in tables or file in texts] or list(files)


def text_rows(stream: Unpacked, format: Format) -> Iterator[Row | BadRow]:
    if format in (Format.CSV, Format.TSV):
        return read_csv(stream, "\t,;|" if format == Format.TSV else ",;\t|")
    return read_json_table(stream) if format == Format.JSON else read_json(stream)


def _stored_rows(file: File) -> Iterator[Row | BadRow]:
    format, compression = file.form
    if format not in TABLES and not (file.named and ending_of(file.name) == "txt"):
        endings = ", ".join(f".{table}" for table in TABLES)
        raise UserError(f"{file.name} is not a table that herder reads. Save it as one of {endings}.")
    with open_file(file) as raw:
        if format in COLUMNAR:
            yield from _columnar_rows(raw, format)
        elif format == Format.XLSX:
            yield from read_excel(raw)
        elif format == Format.TEXT:
            yield from _txt_rows(file, Unpacked(raw, compression))
        else:
            yield from text_rows(Unpacked(raw, compression), format)


def _txt_rows(file: File, stream: Unpacked) -> Iterator[Row | BadRow]:
    """A text on each line, unless it begins as a table does."""
    start = stream.peek(SNIFF_BYTES >> 4).decode("utf-8-sig", "replace")
    if JSON_START.match(start):
        return text_rows(stream, Format.JSON)
    if HEADER.match(start):
        return text_rows(stream, Format.TSV)
    lines = enumerate(map(str.strip, read_text(file, MAX_LINES_BYTES).split("\n")), 1)
    return (Row(f"line {number}", number, {"text": line}) for number, line in lines if line)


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
