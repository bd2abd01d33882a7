"""Rows of JSON: one a line, an array of them, or objects that each span lines."""

import codecs
import json
import re
from collections.abc import Iterator

from pydantic_core import from_json

from ..files.text import NOT_UTF8
from ..files.unpacking import Unpacked
from .rows import MAX_BLANK_LINES, MAX_ROW_BYTES, REST_UNREAD, TOO_BLANK, TOO_LONG, BadRow, Row

SNIFF_BYTES = 1 << 16
# An array of objects, a first line that leaves its value open, or lines that end in a carriage return alone.
SPANS_LINES = re.compile(
    rb"\s*(\[\s*(\{|\]|$)|\[[ \t\r]*\n|\{[^\n]*[{\[,][ \t\r]*\n(?!\{)|\{[ \t\r]*\n|\{[^\r\n]*\r[^\r\n])"
)
BETWEEN_ROWS = re.compile(r"[\s,\ufeff]*")


def holds_lines(stream: Unpacked) -> bool:
    """Whether the stream, which is at its start, has one row a line. Both kinds go by both endings."""
    return not SPANS_LINES.match(stream.peek(SNIFF_BYTES).removeprefix(codecs.BOM_UTF8))


def read_json(stream: Unpacked) -> Iterator[Row | BadRow]:
    return read_lines(stream) if holds_lines(stream) else read_values(stream)


def _parse(source: bytes, place: str, position: int) -> Row | BadRow:
    try:
        values = from_json(source, cache_strings="keys")
    except ValueError as error:
        if b"\0" in source or source.decode(errors="ignore").encode() != source:
            return BadRow(place, position, NOT_UTF8)
        cause = re.sub(r" at line \d+ column (\d+)", r", \1 bytes into the row", str(error))
        return BadRow(place, position, f"this is not valid JSON: {cause}")
    if not isinstance(values, dict):
        return BadRow(place, position, 'a row should be an object, such as {"text": "…"}')
    return Row(place, position, values)


def read_lines(stream: Unpacked) -> Iterator[Row | BadRow]:
    # Lines can be counted only from the file's start.
    counting, number, blanks = stream.position == 0, 0, 0
    while True:
        position, number = stream.position, number + 1
        place = f"line {number}" if counting else f"the line at byte {position:,}"
        line = stream.readline(MAX_ROW_BYTES)
        if not line.endswith(b"\n"):
            if len(line) == MAX_ROW_BYTES:
                damage = "" if stream.skip(until=b"\n") and stream.read(1) else stream.resume()
                yield BadRow(place, position, f"{TOO_LONG}, and {damage}" if damage else TOO_LONG, "oversized")
                counting = counting and not damage
                continue
            if damage := stream.resume():
                yield BadRow(place, position, damage, "damaged")
                counting = False
                continue
            if not line:
                return
        # Files that were joined have a byte order mark in the middle.
        if line := line.removeprefix(codecs.BOM_UTF8).strip():
            yield _parse(line, place, position)
        blanks = 0 if line else blanks + 1
        if blanks > MAX_BLANK_LINES:
            yield BadRow(place, position, TOO_BLANK, "oversized")
            return


def read_values(stream: Unpacked) -> Iterator[Row | BadRow]:
    """Rows that may span lines. After a syntax error nothing shows where the next begins, so it ends the file."""
    decoder, find_end = codecs.getincrementaldecoder("utf-8")("surrogateescape"), json.JSONDecoder().raw_decode
    text, at, line, number, in_array, ended = "", 0, 1, 1, False, False
    while True:
        start = BETWEEN_ROWS.match(text, at).end()  # type: ignore[union-attr]
        # A gap that reaches the end of the text stays in it, and so counts against the limit on a row.
        if start < len(text) or ended:
            line, at = line + text.count("\n", at, start), start
        if text[at : at + 1] == ("]" if in_array else "["):
            in_array, at = not in_array, at + 1
            continue
        place = f"row {number} (line {line})"
        try:
            end = find_end(text, start)[1]
        except (ValueError, RecursionError) as error:
            if not ended and len(text) - at < MAX_ROW_BYTES and isinstance(error, json.JSONDecodeError):
                data = stream.read(max(1 << 20, len(text) - at))
                text, at, ended = text[at:] + decoder.decode(data, not data), 0, not data
                continue
            if ended and (damage := stream.resume()):
                yield BadRow(place, number, damage, "damaged")
            elif at < len(text) or in_array:
                yield BadRow(place, number, f"{_syntax_error(error, text, at)}. {REST_UNREAD}")
            return
        yield _parse(text[at:end].encode(errors="surrogateescape"), place, number)
        line, at, number = line + text.count("\n", at, end), end, number + 1


def _syntax_error(error: Exception, text: str, at: int) -> str:
    if not isinstance(error, json.JSONDecodeError):
        return "the row is nested too deeply, or holds too long a number"
    if len(text) - at >= MAX_ROW_BYTES and (error.pos > len(text) - 16 or error.msg.startswith("Unterminated")):
        return TOO_LONG
    if at == len(text):
        return "the array is not closed, so the file is cut off"
    return f"this is not valid JSON: {error.msg.removesuffix(' at')} at {text[error.pos : error.pos + 20]!a}"
