"""Cut a WARC or ARC stream into records, and find the next record after damage.

The iterators of FastWARC and warcio pass most cut-off files in silence, and cannot go on after a bad record.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ...core.files.unpacking import BOMB, CUT_OFF, Unpacked

MAX_HEAD_BYTES = 1 << 16
END_OF_HEAD = re.compile(rb"\n\r?\n")
FIELD = re.compile(r"^([\w-]+)[ \t]*:[ \t]*(.*(?:\n[ \t].*)*)", re.MULTILINE)
ARC_HEAD = re.compile(rb"([a-zA-Z][\w+.-]*:.*?) \S+ (\d{8})(\d{6}) (?:.* )?(\d{1,15})\r?\n")
WRONG_LENGTH = "a record's Content-Length is wrong"


class Record(NamedTuple):
    fields: dict[str, str]
    """By their WARC names in lower case. Empty if not even they could be read."""
    block: bytes
    """Empty if the record has a flaw."""
    flaw: str = ""
    """The reason to drop it."""


class Break(NamedTuple):
    place: str
    cause: str


def parse_fields(head: bytes) -> dict[str, str]:
    return {name.lower(): value.strip() for name, value in FIELD.findall(head.decode(errors="replace"))}


def archive_records(stream: Unpacked, is_arc: bool, max_bytes: int) -> Iterator[Record | Break]:
    lost = False
    while True:
        start = stream.peek(256)
        stream.read(len(start) - len(start.lstrip(b"\r\n")))
        place = stream.place
        if not stream.fill(1):
            if not (damage := stream.resume()):
                return
            yield Break(stream.place, damage)
            if damage not in (CUT_OFF, BOMB) and not lost:
                yield Record({}, b"", "damaged")
            lost = True
            continue
        fields = _arc_head(stream) if is_arc else _warc_head(stream)
        length = fields.get("content-length", "")
        if not re.fullmatch(r"[0-9]{1,15}", length):
            found = (is_arc and stream.peek(4) == b"http") or stream.skip(until=b"\nhttp" if is_arc else b"WARC/")
            cause = "" if found else stream.resume()
            if not lost:
                yield Break(place, cause or f"this is not a whole {'ARC' if is_arc else 'WARC'} record")
            if fields:
                yield Record(fields, b"", "damaged")
            lost = True
            continue
        record, cause = _read_block(stream, fields, int(length), is_arc, max_bytes)
        if cause:
            yield Break(place, cause)
        yield record
        lost = bool(cause)


def _warc_head(stream: Unpacked) -> dict[str, str]:
    if stream.peek(5) != b"WARC/":
        return {}
    while not (end := END_OF_HEAD.search(stream.ahead, 0, MAX_HEAD_BYTES)):
        if len(stream.ahead) >= MAX_HEAD_BYTES or not stream.fill(len(stream.ahead) + 1):
            stream.skip(min(len(stream.ahead), MAX_HEAD_BYTES // 2))
            return {}
    return parse_fields(stream.read(end.end()))


def _arc_head(stream: Unpacked) -> dict[str, str]:
    if not (head := ARC_HEAD.fullmatch(stream.readline(4096))):
        return {}
    url, day, time, length = (part.decode(errors="replace") for part in head.groups())
    kind = "response" if url.startswith("http") else "metadata"
    return {"warc-type": kind, "warc-target-uri": url, "warc-date": f"{day}T{time}", "content-length": length}


def _read_block(stream: Unpacked, fields: dict[str, str], length: int, is_arc: bool, limit: int) -> tuple[Record, str]:
    """The record, and the damage if there is any."""
    oversized = length > limit
    if oversized and not stream.skip(length):
        damage = stream.resume() or CUT_OFF
        return Record(fields, b"", "oversized" if damage == BOMB else "truncated"), damage
    held = 0 if oversized else length
    # The block stays in the stream until its end is checked: too great a length must not swallow later records.
    after = stream.peek(16, held)
    following = after.lstrip(b"\r\n")
    closed = after.startswith(b"\n" if is_arc else b"\r\n\r\n")
    next_head = (b"http", b"dns:") if is_arc else b"WARC/"
    if len(stream.ahead) >= held and (closed or not following or following.startswith(next_head)):
        record = Record(fields, stream.read(held), "oversized" if oversized else "")
        is_cut = not is_arc and not following and after.count(b"\n") < 2
        return record, (stream.resume() or CUT_OFF) if is_cut else ""
    short = len(stream.ahead) < held
    if not short or b"\r\n\r\nWARC/" in stream.ahead:
        return Record(fields, b"", "damaged"), WRONG_LENGTH
    return Record(fields, b"", "truncated"), stream.resume() or CUT_OFF
