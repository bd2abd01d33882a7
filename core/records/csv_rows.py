"""Rows of CSV and TSV, as programs and spreadsheets save them. Every value is a string."""

import csv
import io
import re
from collections import Counter, deque
from collections.abc import Iterator
from itertools import chain, count, islice, pairwise
from typing import Any, NamedTuple

from ..files.unpacking import Unpacked
from .rows import MAX_BLANK_LINES, MAX_ROW_BYTES, NOT_UTF8, REST_UNREAD, TOO_BLANK, TOO_LONG, BadRow, Row

SNIFF_BYTES = 1 << 18
SNIFF_ROWS = 30
BLOCK_BYTES = 1 << 16
# Such a first line is the header of a single column, whatever separators the text under it holds.
LONE_HEADER = re.compile(r'\s*"?([a-z_]+|(?i:text|prompt))"?[ ]*[\r\n]')


class Layout(NamedTuple):
    separator: str
    titles: int
    """How many rows stand above the header."""
    spaced: bool = False
    """Whether a space follows each separator."""


class Unreadable(Exception):
    """Its arguments are the cause, and the reason for the drop. Nothing after it is read."""


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _header_index(rows: list[list[str]]) -> int | None:
    """The first row of several cells, unless it is a note: narrower than the next, and commented or set apart."""
    wide = [index for index, row in enumerate(rows) if _filled(row) > 1]
    for index, following in pairwise(wide):
        is_apart = following > index + 1 or rows[index][0].startswith("#")
        if not is_apart or _filled(rows[index]) >= _filled(rows[following]):
            return index
    return wide[-1] if wide else None


def _layout(sample: str, separators: str) -> Layout:
    """The separator that makes the most rows as wide as their header."""
    best, best_score = Layout(separators[0], 0), (0, 0)
    for separator in "" if LONE_HEADER.match(sample) else separators:
        rows = list(islice(csv.reader(io.StringIO(sample, newline=""), delimiter=separator), SNIFF_ROWS))
        if (index := _header_index(rows)) is None:
            continue
        agreeing = sum(len(row) == len(rows[index]) for row in rows[index:])
        if (index == 0 or agreeing > 1) and (score := (agreeing, len(rows[index]))) > best_score:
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
        yield io.StringIO(data.decode("utf-8-sig", "surrogateescape").replace("\n\ufeff", "\n"), newline="")
        if damage:
            raise Unreadable(damage, "damaged")
        if not is_whole:
            raise Unreadable(f"{TOO_LONG}. {REST_UNREAD}", "oversized")
        if (blanks := blanks + data.count(b"\n") if data.isspace() else 0) > MAX_BLANK_LINES:
            raise Unreadable(TOO_BLANK, "oversized")
    if damage := stream.resume():
        raise Unreadable(damage, "damaged")


def _is_utf8(cells: list[str]) -> bool:
    try:
        "".join(cells).encode()
    except UnicodeEncodeError:
        return False
    return True


def _column_names(cells: list[str]) -> list[str]:
    names = [cell.strip() for cell in cells]
    while not names[-1]:
        names.pop()
    if not _is_utf8(names):
        raise Unreadable(NOT_UTF8, "bad_row")
    names = [name or f"column_{number}" for number, name in enumerate(names, 1)]
    if twice := [name for name, times in Counter(names).items() if times > 1]:
        raise Unreadable(f'two columns are named "{twice[0]}". Rename one', "bad_row")
    return names


def _row(names: list[str], cells: list[str], line: int, separator: str) -> Row | BadRow:
    place = f"line {line}"
    if not _is_utf8(cells):
        return BadRow(place, line, NOT_UTF8)
    if len(cells) < len(names) or _filled(cells[len(names) :]):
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
    for index in count():
        line = reader.line_num + 1
        try:
            if (cells := next(reader, None)) is None:
                return
            if index < titles or not any(cell.strip() for cell in cells):
                continue
            if names:
                yield _row(names, cells, line, separator)
            else:
                names = _column_names(cells)
        except csv.Error as error:
            place = f"lines {line} to {reader.line_num}" if reader.line_num > line else f"line {line}"
            if "field limit" in str(error):
                yield BadRow(place, line, f"{TOO_LONG}, or a quotation mark is open. {REST_UNREAD}", "oversized")
                return
            yield BadRow(place, line, f"a quotation mark is not closed, or not doubled ({error})")
        except Unreadable as error:
            yield BadRow(f"line {line}", line, *error.args)
            return
