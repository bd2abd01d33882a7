"""Where records begin in the middle of a file.

A part runs from the first boundary in its range to the first boundary after it. Neighbours find the same
boundary, so each byte is read once, even in a damaged file or one that has no boundaries at all.
"""

import io
import re
from collections.abc import Callable
from typing import IO, NamedTuple

from ...core.files import File
from ...core.files.formats import Form, Format
from ...core.files.unpacking import CUT_OFF, Unpacked, codec_of
from ...core.records.json_rows import holds_lines

# A WARC can hold a downloaded WARC. Gzip stores at most 64 KB unchanged, so a longer run of members is the outer one's.
PROOF_BYTES = 1 << 17
MAX_PROOF_CONTENT = 1 << 24
RECORD_HEAD = re.compile(
    rb"WARC/\d\.\d+\r\n(?:[^\r\n]+\r\n)*?(?i:content-length): *(\d{1,15})\r\n(?:[^\r\n]+\r\n)*\r\n"
)


class ByteRange(NamedTuple):
    start: int
    end: int


def can_split(file: File) -> bool:
    format, compression = file.form
    if format == Format.WARC:
        return file.seekable and compression in ("", "gz", "lz4", "zst")
    return file.seekable and not compression and format in (Format.JSON, Format.JSONL, Format.PARQUET)


def open_part(file: File, raw: IO[bytes], part: ByteRange | None) -> Unpacked | None:
    """The part's records, or None if none begins in it."""
    form = file.form
    if part is None or (form.format != Format.WARC and not holds_lines(Unpacked(raw, ""))):
        raw.seek(0)
        return None if part and part.start else Unpacked(raw, form.compression)
    start = part.start and _boundary(raw, form, part.start, part.end)
    if start is None:
        return None
    end = _boundary(raw, form, part.end, file.size or 0)
    raw.seek(start)
    return Unpacked(raw, form.compression, start, end or file.size)


def _boundary(raw: IO[bytes], form: Form, start: int, end: int) -> int | None:
    if form.format != Format.WARC:
        return _search(raw, start, end, b"\n", 1, lambda _: True)
    if not form.compression:
        return _search(raw, start, end, b"\r\n\r\nWARC/", 4, _begins_records)
    magic = codec_of(form.compression).magic
    return _search(raw, start, end, magic, 0, lambda data: _begins_members(data, form.compression))


def _search(raw: IO[bytes], start: int, end: int, mark: bytes, lead: int, test: Callable[[bytes], bool]) -> int | None:
    """The first place from `start` to `end` that is `lead` bytes into a mark, and whose next bytes pass the test."""
    first = max(start - lead, 0)
    raw.seek(first)
    stream = Unpacked(raw, "", first)
    while stream.position + lead < end and (window := stream.peek(PROOF_BYTES)):
        if (found := window.find(mark)) < 0:
            stream.skip(max(len(window) - len(mark), 1))
            continue
        place = stream.position + found + lead
        if place < end and test(stream.peek(PROOF_BYTES, found + lead)):
            return place
        stream.skip(found + 1)
    return None


def _begins_members(data: bytes, compression: str) -> bool:
    stream = Unpacked(io.BytesIO(data), compression)
    return stream.peek(5) == b"WARC/" and (stream.skip(MAX_PROOF_CONTENT) or stream.resume() in ("", CUT_OFF))


def _begins_records(data: bytes) -> bool:
    at = 0
    while head := RECORD_HEAD.match(data, at):
        at = head.end() + int(head[1]) + 4
        if not b"\r\n\r\nWARC/".startswith(data[at - 4 : at + 5]):
            return False
    return at > 0
