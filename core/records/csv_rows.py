"""Rows of CSV and TSV, as programs and spreadsheets save them. Every value is a string."""

import csv
import io
import re
from collections import deque
from collections.abc import Iterator
from itertools import chain, count, islice
from typing import Any, NamedTuple

from ..files.text import NOT_UTF8
from ..files.unpacking import Unpacked
from .headers import SNIFF_ROWS, column_names, filled, header_index, is_utf8
from .rows import MAX_BLANK_LINES, MAX_ROW_BYTES, REST_UNREAD, TOO_BLANK, TOO_LONG, BadRow, Row, Unreadable

SNIFF_BYTES = 1 << 18
BLOCK_BYTES = 1 << 16
# Excel writes so many rows at a time, and may leave out the last columns where they are empty in all of those.
EXCEL_ROWS = 16
# Such a first line is the header of a single column, whatever separators the text under it holds.
LONE_HEADER = re.compile(r'[ \r\n]*"?([a-z_]+|(?i:text|prompt))"?[ ]*[\r\n]')


class Layout(NamedTuple):
    separator: str
    titles: int
    """How many rows stand above the header."""
    spaced: bool = False
    """Whether a space follows each separator."""


def _layout(sample: str, separators: str) -> Layout:
    """The separator that makes most rows as wide as their header, and of several the one that needs fewest titles."""
    best, best_score = Layout(separators[0], 0), (False, False, 0, 0, 0)
    for separator in "" if LONE_HEADER.match(sample) else separators:
        rows = list(islice(csv.reader(io.StringIO(sample, newline=""), delimiter=separator), SNIFF_ROWS))
        if (index := header_index(rows)) is None:
            continue
        agrees = [len(row) == len(rows[index]) for row in rows[index:] if any(row)]
        # Without titles, a header alone makes a table. With them, a few rows that hold a separator do not.
        is_table = sum(agrees) > max(1, len(agrees) / 2)
        if (score := (is_table, is_table and all(agrees), -index, sum(agrees), len(rows[index]))) > best_score:
            spaced = all(cell.startswith(" ") for cell in rows[index][1:])
            best, best_score = Layout(separator, index, spaced), score
    return best


def _uses_quotes(sample: str, separator: str) -> bool:
    """Many programs write tabs and never quote, and then a field that begins with a quotation mark is just text."""
    try:
        deque(csv.reader(io.StringIO(sample, newline=""), delimiter=separator, strict=True), 0)
    except csv.Error as error:
        return separator != "\t" or (len(sample.encode()) >= SNIFF_BYTES - 4 and "end of data" in str(error))
    return True


def _blocks(stream: Unpacked) -> Iterator[Iterator[str]]:
    """Whole lines, many at a time."""
    blanks = 0
    while data := stream.read(BLOCK_BYTES) + (rest := stream.readline(MAX_ROW_BYTES)):
        damage = "" if rest.endswith(b"\n") or stream.fill(1) else stream.resume()
        is_whole = not damage and len(rest) < MAX_ROW_BYTES
        data = data if is_whole else data[: data.rfind(b"\n") + 1]
        # Files that were joined have a byte order mark in the middle.
        text = data.decode("utf-8-sig", "surrogateescape").replace("\n\ufeff", "\n")
        yield io.StringIO(text.replace("\r\n", "\n"), newline="")
        if damage:
            raise Unreadable(damage, "damaged")
        if not is_whole:
            raise Unreadable(f"{TOO_LONG}. {REST_UNREAD}", "oversized")
        if (blanks := blanks + data.count(b"\n") if data.isspace() else 0) > MAX_BLANK_LINES:
            raise Unreadable(TOO_BLANK, "oversized")
    if damage := stream.resume():
        raise Unreadable(damage, "damaged")


def _row(names: list[str], cells: list[str], line: int, separator: str) -> Row | BadRow:
    place = f"line {line}"
    if not is_utf8(cells):
        return BadRow(place, line, NOT_UTF8)
    if len(cells) < len(names) or filled(cells[len(names) :]):
        advice = f". Put text that holds {separator!r} in quotation marks" if len(cells) > len(names) else ""
        return BadRow(place, line, f"the header has {len(names)} fields, and this row has {len(cells)}{advice}")
    return Row(place, line, dict(zip(names, cells, strict=False)))


def read_csv(stream: Unpacked, separators: str) -> Iterator[Row | BadRow]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))
    sample = stream.peek(SNIFF_BYTES).decode("utf-8-sig", "replace")
    if "\0" in sample[:4]:
        yield BadRow("line 1", 1, NOT_UTF8)
        return
    separator, titles, spaced = _layout(sample, separators)
    quoting: Any = csv.QUOTE_MINIMAL if _uses_quotes(sample, separator) else csv.QUOTE_NONE
    lines = chain.from_iterable(_blocks(stream))
    reader = csv.reader(lines, delimiter=separator, quoting=quoting, skipinitialspace=spaced, strict=True)
    names: list[str] = []
    header: list[str] = []
    block_width = 0
    for index in count():
        line = reader.line_num + 1
        try:
            if (cells := next(reader, None)) is None:
                return
            if index % EXCEL_ROWS == 0:
                block_width = len(cells)
            # Files that were joined each have their header.
            if index < titles or cells == header or not any(cell.strip() for cell in cells):
                continue
            if not names:
                names, header = column_names(cells), cells
                continue
            if index >= EXCEL_ROWS and len(cells) == block_width > 1:
                cells += [""] * (len(names) - len(cells))
            yield _row(names, cells, line, separator)
        except csv.Error as error:
            place = f"lines {line} to {reader.line_num}" if reader.line_num > line else f"line {line}"
            if "field limit" in str(error):
                yield BadRow(place, line, f"{TOO_LONG}, or a quotation mark is open. {REST_UNREAD}", "oversized")
                return
            yield BadRow(place, line, f"a quotation mark is not closed, or not doubled ({error})")
        except Unreadable as error:
            yield BadRow(f"line {line}", line, *error.args)
            return
