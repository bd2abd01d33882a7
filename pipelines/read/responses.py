"""The page in a stored HTTP response."""

import re
import zlib

import brotli

from ...core.files.unpacking import codec_of
from ..extract import MAX_PAGE_BYTES
from .framing import END_OF_HEAD, MAX_HEAD_BYTES, parse_fields
from .items import Page

STATUS = re.compile(rb"\s*HTTP/[\d.]+ +(\d{3})")
CHARSET = re.compile(r"""charset\s*=\s*["']?([\w.:-]+)""", re.IGNORECASE)
CHUNK = re.compile(rb"(?:\r?\n)?([0-9a-fA-F]{1,8})[ \t]*(?:;[^\n]*)?\r?\n")
MAX_CHUNKS = 200_000
HTML_TYPES = ("text/html", "application/xhtml+xml")
HTML_START = re.compile(rb"(\xef\xbb\xbf)?\s*(<\?xml[^>]*>\s*)?<(!doctype html|html|head|body|!--)", re.IGNORECASE)
# Archivers often store a decoded body under the server's headers, so a coding counts only if the body agrees.
CODINGS = {"gzip": "gz", "x-gzip": "gz", "zstd": "zst"}


class Unusable(Exception):
    """Its argument is the reason for the drop."""


def read_page(block: bytes, identified_type: str) -> Page:
    if not (status := STATUS.match(block)):
        raise Unusable("not_html")
    if status[1] != b"200":
        raise Unusable("non_200")
    if not (end := END_OF_HEAD.search(block, 0, MAX_HEAD_BYTES)):
        raise Unusable("truncated")
    fields, body = parse_fields(block[: end.end()]), block[end.end() :]
    content_type = fields.get("content-type", "")
    # A crawler that has looked at the content knows better than the server.
    media_type = (identified_type or content_type).lower()
    if media_type and not media_type.startswith(HTML_TYPES):
        raise Unusable("not_html")
    length = fields.get("content-length", "")
    if "chunked" in fields.get("transfer-encoding", "").lower():
        body = _join_chunks(body)
    elif re.fullmatch(r"[0-9]{1,15}", length) and len(body) < int(length) and b"</html>" not in body[-256:].lower():
        raise Unusable("truncated")
    for coding in reversed(fields.get("content-encoding", "").lower().split(",")[:4]):
        body = _decode(body, coding.strip())
        if len(body) > MAX_PAGE_BYTES:
            raise Unusable("oversized")
    if not media_type and not HTML_START.match(body):
        raise Unusable("not_html")
    charset = CHARSET.search(content_type)
    return Page(body, charset[1] if charset else None)


def _join_chunks(body: bytes) -> bytes:
    if not CHUNK.match(body):
        return body
    joined, at = bytearray(), 0
    for _ in range(MAX_CHUNKS):
        if not (chunk := CHUNK.match(body, at)):
            raise Unusable("truncated")
        if not (size := int(chunk[1], 16)):
            return bytes(joined)
        at = chunk.end() + size
        joined += body[chunk.end() : at]
    raise Unusable("oversized")


def _decode(body: bytes, coding: str) -> bytes:
    """At most a little more than the largest page."""
    limit = MAX_PAGE_BYTES + 1
    codec = codec_of(CODINGS[coding]) if coding in CODINGS else None
    is_markup = body[:256].lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<")
    if not (body.startswith(codec.magic) if codec else coding in ("br", "deflate") and body and not is_markup):
        return body
    errors = (brotli.error, codec.error if codec else zlib.error)
    try:
        if coding == "br":
            decoder = brotli.Decompressor()
            page, whole = decoder.process(body, output_buffer_limit=limit), decoder.is_finished()
        else:
            # Servers send "deflate" both with and without zlib's header.
            has_header = body[0] & 15 == 8 and int.from_bytes(body[:2]) % 31 == 0
            decoder = codec.decompressor() if codec else zlib.decompressobj(zlib.MAX_WBITS * (1 if has_header else -1))
            page, whole = decoder.decompress(body, limit), decoder.eof
    except errors:
        raise Unusable("damaged") from None
    if not whole and len(page) < limit:
        raise Unusable("truncated")
    return page
