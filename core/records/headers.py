"""Which row of a spreadsheet is its header, and what it calls the columns."""

from collections import Counter
from itertools import pairwise

from ..files.text import NOT_UTF8
from .rows import Unreadable

SNIFF_ROWS = 30
# So many rows of one width, under a narrower one, show that one to be a title with a comma in it.
CONVINCING_ROWS = 3


def filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _used(row: list[str]) -> int:
    """pandas and R leave the name of their index column empty."""
    return filled(row) + (not row[0])


def _is_wide(row: list[str]) -> bool:
    return filled(row) > 1 or len(row) == 2 == _used(row)


def header_index(rows: list[list[str]]) -> int | None:
    """The first row of several cells, unless it is a note above a wider table. None for a single column."""
    wide = [index for index, row in enumerate(rows) if _is_wide(row)]
    for index, following in pairwise(wide):
        widths = [len(rows[later]) for later in wide if later > index]
        is_title = len(widths) >= CONVINCING_ROWS and min(widths) == max(widths) > len(rows[index])
        is_note = is_title or following > index + 1 or rows[index][0].startswith("#")
        if not is_note or _used(rows[index]) >= _used(rows[following]):
            return index
    return wide[-1] if wide else None


def is_utf8(cells: list[str]) -> bool:
    try:
        "".join(cells).encode()
    except UnicodeEncodeError:
        return False
    return True


def column_names(cells: list[str]) -> list[str]:
    names = [cell.strip() for cell in cells]
    while not names[-1]:
        names.pop()
    if not is_utf8(names):
        raise Unreadable(NOT_UTF8, "bad_row")
    names = [name or f"column_{number}" for number, name in enumerate(names, 1)]
    if twice := [name for name, times in Counter(names).items() if times > 1]:
        raise Unreadable(f'two columns are named "{twice[0]}". Rename one', "bad_row")
    return names
