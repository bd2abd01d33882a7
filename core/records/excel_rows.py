"""Rows of an Excel workbook's one table. Numbers stay numbers, and an empty cell is empty text."""

import warnings
import zipfile
from collections.abc import Iterator
from itertools import chain, islice
from typing import IO, Any

from ..errors import UserError
from .cells import snake_case
from .headers import SNIFF_ROWS, column_names, header_index
from .rows import BadRow, Row, Unreadable

MAX_WORKBOOK_BYTES = 1 << 29
EXCEL_ROWS = 1 << 20
NOTES = ("readme", "read_me", "notes", "about", "info", "legend", "help")

Cells = list[str | int | float | None]


def read_excel(raw: IO[bytes]) -> Iterator[Row | BadRow]:
    number = 1
    try:
        rows = sheet_rows(raw)
        first = list(islice(rows, SNIFF_ROWS))
        texts = [["" if cell is None else str(cell) for cell in cells] for _, cells in first]
        # A sheet's rows end at their last value, so their lengths say nothing.
        width = max(map(len, texts), default=0)
        titles = header_index([row + [""] * (width - len(row)) for row in texts]) or 0
        names: list[str] = []
        for index, (number, cells) in enumerate(chain(first, rows)):
            if index < titles or not cells:
                continue
            if names:
                yield Row(f"row {number}", number, dict(zip(names, cells + [""] * len(names), strict=False)))
            else:
                names = column_names([str(cell) for cell in cells])
    except Unreadable as error:
        yield BadRow(f"row {number}", number, *error.args)


def sheet_rows(raw: IO[bytes]) -> Iterator[tuple[int, Cells]]:
    """Each row from the first with a value, with its number. Raises `Unreadable`."""
    try:
        sheets = {sheet.title: rows for sheet in _visible_sheets(raw) if (rows := _from_first_value(sheet))}
        sheets = {title: rows for title, rows in sheets.items() if snake_case(title) not in NOTES} or sheets
        if len(sheets) > 1:
            raise Unreadable(f"several sheets have rows: {', '.join(sheets)}. Hide all but one", "bad_row")
        yield from chain(*sheets.values())
    except (Unreadable, UserError):
        raise
    except Exception as error:  # openpyxl passes on whatever zipfile, the XML parser and its own checks raise.
        cause = f"the file is cut off, has a password, or is not a workbook ({str(error)[:80]!a})"
        raise Unreadable(cause, "damaged") from None


def _visible_sheets(raw: IO[bytes]) -> list[Any]:
    import openpyxl

    if sum(part.file_size for part in zipfile.ZipFile(raw).infolist()) > MAX_WORKBOOK_BYTES:
        raise Unreadable(f"the workbook unpacks to over {MAX_WORKBOOK_BYTES >> 20} MB. Save it as CSV", "oversized")
    # The warnings are about styles and extensions that would be lost if the workbook were saved again.
    warnings.filterwarnings("ignore", module="openpyxl")
    workbook = openpyxl.load_workbook(raw, read_only=True, data_only=True, keep_links=False)
    return [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]


def _from_first_value(sheet: Any) -> Iterator[tuple[int, Cells]] | None:
    sheet.reset_dimensions()  # Some programs state them wrongly.
    rows = enumerate(map(_values, islice(sheet.iter_rows(), EXCEL_ROWS)), 1)
    first = next((row for row in rows if row[1]), None)
    return chain([first], rows) if first else None


def _values(cells: tuple[Any, ...]) -> Cells:
    from openpyxl.utils.escape import unescape

    values: Cells = []
    for cell in cells:
        if cell.data_type == "e":  # Such as #N/A.
            values.append(None)
        elif isinstance(cell.value, int | float):
            values.append(cell.value)
        else:
            text = "" if cell.value is None else unescape(str(cell.value))
            values.append(text.encode(errors="replace").decode().replace("\r\n", "\n"))
    while values and not str(values[-1]).strip():
        values.pop()
    return values
