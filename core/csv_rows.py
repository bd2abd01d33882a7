"""Rows of CSV and TSV, as programs and spreadsheets save them. Every value is a string."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from .rows import MAX_ROW_BYTES, NOT_UTF8, TOO_LONG, BadRow, Row
from .unpacking import Unpacked

SNIFF_BYTES = 1 << 18
SNIFF_ROWS = 30
UNDECODED = re.compile("[\0\udc80-\udcff]")


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _layout(sample: str, separators: str) -> tuple[str, int]:
    """The separator that gives the most rows as wide as their header, and how many rows stand above that header."""
    best = (0, 1, separators[0], 0)
    for separator in separators:
        rows = list(islice(csv.reader(io.StringIO(sample, newline=""), delimiter=separator), SNIFF_ROWS))
        # A title fills one cell, or fewer cells than the rows under it have.
        widths = Counter(len(row) for row in rows if _filled(row) > 1)
        for index, header in enumerate(rows):
            if _filled(header) > 1 and all(_is_name(cell) for cell in header):
                agreeing = sum(len(row) == len(header) for row in rows[index:] if _filled(row))
                others = sum(bool(_filled(row)) for row in rows[index:]) - agreeing
                if index and widths[len(header)] <= others:
                    continue
                if _is_column_of_text(rows[:index]) or (agreeing, len(header)) <= best[:2]:
                    break
                best = (agreeing, len(header), separator, index)
                if agreeing > 1:
                    break
    return best[2], best[3]


def _is_name(cell: str) -> bool:
    return len(cell) <= 200


def _is_column_of_text(above: list[list[str]]) -> bool:
    """Whether the rows above a would-be header are themselves a table: one column, named by a lower-case word."""
    first = next((row for row in above if _filled(row)), [])
    return len(first) == 1 and bool(re.fullmatch(r"[a-z_]+|(?i:text|prompt)", first[0].strip()))


def _lines(stream: Unpacked) -> Iterator[str]:
    while data := stream.readline(MAX_ROW_BYTES):
        if len(data) == MAX_ROW_BYTES:
            raise csv.Error(TOO_LONG)
        if not data.endswith(b"\n") and (damage := stream.resume()):
            raise EOFError(damage)
        for line in data.splitlines(keepends=True):
            yield line.decode("utf-8-sig", "surrogateescape")
    if damage := stream.resume():
        raise EOFError(damage)


def read_csv(stream: Unpacked, separators: str) -> Iterator[Row | BadRow]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))
    separator, titles = _layout(stream.peek(SNIFF_BYTES).decode("utf-8-sig", "replace"), separators)
    # Programs that write tabs seldom quote, so a field there may begin with a quotation mark and go on.
    reader = csv.reader(_lines(stream), delimiter=separator, strict=separator != "\t")
    names: list[str] = []
    line = 1
    try:
        for index, cells in enumerate(reader):
            place = f"line {line}"
            if index < titles or not _filled(cells):
                pass
            elif any(UNDECODED.search(cell) for cell in cells):
                yield BadRow(place, line, NOT_UTF8)
                if not names:
                    return
            elif not names:
                names = [cell.strip() for cell in cells]
                while not names[-1]:
                    names.pop()
                names = [name or f"column_{number}" for number, name in enumerate(names, 1)]
                if twice := [name for name, count in Counter(names).items() if count > 1]:
                    yield BadRow(place, line, f'two columns are named "{twice[0]}". Rename one')
                    return
            elif len(cells) < len(names) or _filled(cells[len(names) :]):
                cause = f"the row has {len(cells)} fields, and the header has {len(names)}"
                yield BadRow(place, line, f"{cause}. Put text that holds {separator!r} in quotation marks")
            else:
                yield Row(place, line, dict(zip(names, cells, strict=False)))
            line = reader.line_num + 1
    except EOFError as damage:
        yield BadRow(f"line {line}", line, str(damage), "damaged")
    except csv.Error as error:
        yield BadRow(f"line {line}", line, f"this is not valid CSV: {error}. The rest of the file is not read")
