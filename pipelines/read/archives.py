"""Captures in WARC, WET and ARC files."""

from collections.abc import Iterator
from typing import IO

from ...core.artifacts import digest
from ...core.files import File
from ...core.files.formats import Format
from ...core.recipe.reading import Reading
from ..extract import MAX_PAGE_BYTES
from .boundaries import ByteRange, open_part
from .framing import MAX_HEAD_BYTES, Break, Record, archive_records
from .items import Document, Drop, Item, Notice, Page, parse_date
from .responses import Unusable, read_page

NOT_CAPTURES = ("warcinfo", "request", "metadata", "continuation")
# Crawlers store their own logs and screenshots as resources with such addresses.
CRAWLER_SCHEMES = ("metadata:", "urn:", "dns:")


def read_archive(file: File, raw: IO[bytes], part: ByteRange | None, config: Reading) -> Iterator[Item]:
    if not (stream := open_part(file, raw, part)):
        return
    largest = max(MAX_PAGE_BYTES + MAX_HEAD_BYTES, config.max_text_bytes)
    silent, has_pages = True, False
    for record in archive_records(stream, file.form.format == Format.ARC, largest):
        if isinstance(record, Break):
            silent = False
            yield Notice(file.name, record.place, record.cause)
            continue
        fields = record.fields
        kind, url = fields.get("warc-type", "").lower(), fields.get("warc-target-uri", "").strip("<>")
        if kind in NOT_CAPTURES or url.startswith(CRAWLER_SCHEMES):
            continue
        has_pages = has_pages or kind in ("response", "conversion")
        id = fields.get("warc-record-id") or f"{file.name}#{digest(fields or stream.place)[:16]}"
        try:
            content = _content(record, kind, config)
        except Unusable as unusable:
            yield Drop(id, url, str(unusable))
        else:
            yield Document(id, url, parse_date(fields.get("warc-date", "")), file.name, content)
    if silent and not has_pages and not (part and part.start):
        yield Notice(file.name, "", "it holds no pages, only metadata or other records (as WAT files do)")


def _content(record: Record, kind: str, config: Reading) -> Page | str:
    fields, block, flaw = record
    if flaw:
        raise Unusable(flaw)
    if kind not in ("response", "conversion"):
        raise Unusable("revisit" if kind == "revisit" else "not_response")
    if "warc-truncated" in fields or "warc-segment-number" in fields:
        raise Unusable("truncated")
    if kind == "response":
        return read_page(block, fields.get("warc-identified-payload-type", ""))
    if not fields.get("content-type", "text/plain").lower().startswith("text/plain"):
        raise Unusable("not_text")
    if len(block) > config.max_text_bytes:
        raise Unusable("oversized")
    return block.decode("utf-8-sig", "replace")
