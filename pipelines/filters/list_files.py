"""The lines of a user's list, or the one column of a table that holds it."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice

from ...core.errors import UserError
from ...core.files import File, open_file
from ...core.files.formats import Format
from ...core.files.text import read_text
from ...core.records import read_records
from ...core.records.cells import snake_case
from ...core.records.excel_rows import sheet_rows
from ...core.records.headers import SNIFF_ROWS, filled
from ...core.records.rows import Unreadable, texts_in

MAX_LIST_BYTES = 1 << 30
LINE = re.compile(r"[^\n]*\n?")
BULLET = re.compile(r"^([-*•]|\d+[.)])\s+")

Cells = tuple[str, list[str]]
"""With their place."""
IsEntry = Callable[[str], object]


def list_lines(file: File) -> Iterator[tuple[str, str]]:
    """Each line that is not blank or a comment, with its place."""
    for number, match in enumerate(LINE.finditer(read_text(file, MAX_LIST_BYTES)), 1):
        line = match[0].lstrip("\ufeff").strip(" \n")
        if line.strip(',;"\t \xa0') and not line.lstrip().startswith(("#", "!", "// ", "```", "sep=")):
            yield f"line {number}", BULLET.sub("", line)


def table_entries(file: File, names: Sequence[str], is_entry: IsEntry) -> Iterator[Cells]:
    """Of the column that has the earliest of these names, or else of the first that holds an entry."""
    if file.form.format in (Format.CSV, Format.TSV):
        return _column(_csv_cells(file, names, is_entry), names, is_entry)
    if file.form.format == Format.XLSX:
        return _column(_excel_cells(file), names, is_entry)
    return _values(file, names, is_entry)


def _values(file: File, names: Sequence[str], is_entry: IsEntry) -> Iterator[Cells]:
    for place, row in read_records(file):
        row = {snake_case(name): value for name, value in row.items()}
        named = [row[name] for name in names if name in row]
        lists = [value for value in row.values() if isinstance(value, list)]
        entries = [value for value in row.values() if isinstance(value, str) and is_entry(value.strip())]
        chosen = named[:1] or lists or entries[:1] or [str(value) for value in row.values()][:1]
        yield place.removeprefix(f"{file.name}, "), [text.strip() for text in texts_in(chosen) if text.strip()]


def _header(rows: list[list[str]], names: Sequence[str]) -> tuple[int, int] | None:
    """Its row, and the column that it names. A column of types may say "domain" in every row."""
    named = [{snake_case(cell): column for column, cell in enumerate(row) if snake_case(cell) in names} for row in rows]
    for index, own in enumerate(named):
        beside = {column for other in (*named[:index][-1:], *named[index + 1 :][:1]) for column in other.values()}
        if columns := [own[name] for name in names if name in own and own[name] not in beside]:
            return index, columns[0]
        if index and filled(rows[index]) > 1:
            break
    return None


def _column(rows: Iterator[Cells], names: Sequence[str], is_entry: IsEntry) -> Iterator[Cells]:
    first = list(islice(rows, SNIFF_ROWS))
    if header := _header([cells for _, cells in first], names):
        first, column = first[header[0] + 1 :], header[1]
    elif len(first) == 1 and all(map(is_entry, cells := list(filter(None, first[0][1])))):
        yield first[0][0], cells  # The whole list is on one line.
        return
    else:
        column = next((number for _, cells in first for number, cell in enumerate(cells) if is_entry(cell)), 0)
    for place, cells in chain(first, rows):
        yield place, list(filter(None, cells[column:][:1] or cells[:1]))


def _csv_cells(file: File, names: Sequence[str], is_entry: IsEntry) -> Iterator[Cells]:
    lines = list_lines(file)
    first = list(islice(lines, SNIFF_ROWS))
    parts = [[part.strip() for part in re.split(r'[\t;,|"]', line)] for _, line in first]
    header = _header(parts, names)
    telling = header[0] if header else next((n for n, own in enumerate(parts) if any(map(is_entry, own))), 0)
    sample = first[telling][1] if first else ""
    # A URL may have commas of its own.
    separator = "\t" if is_entry(sample) else max("\t;,|", key=sample.count)
    lines = chain(first, lines)
    for place, line in lines:
        # The reader takes more lines only while a quoted cell is open.
        rest = chain([line], (more for _, more in lines))
        try:
            cells = next(csv.reader(rest, delimiter=separator, skipinitialspace=True, strict=True))
        except csv.Error:
            raise UserError(f"{file.name}, {place}: a quotation mark is not closed, or not doubled.") from None
        yield place, [cell.strip() for cell in cells]


def _excel_cells(file: File) -> Iterator[Cells]:
    with open_file(file) as raw:
        try:
            for number, cells in sheet_rows(raw):
                if cells:
                    yield f"row {number}", [str(cell).strip() for cell in cells]
        except Unreadable as error:
            raise UserError(f"{file.name}: {error.args[0]}.") from None
