"""Files that are one document each: HTML, text and source code."""

from collections.abc import Iterator
from typing import IO

from ...core.files import File
from ...core.files.formats import Format, without_compression
from ...core.files.text import NOT_UTF8
from ...core.files.unpacking import Unpacked
from ...core.recipe.reading import Reading
from ..extract import MAX_PAGE_BYTES
from .items import Document, Drop, Item, Notice, Page

MAX_UNDECODED_SHARE = 0.001
REPLACEMENT = "\ufffd"


def read_whole_file(file: File, raw: IO[bytes], config: Reading) -> Iterator[Item]:
    format, compression = file.form
    name, limit = file.name, MAX_PAGE_BYTES if format == Format.HTML else config.max_text_bytes
    stream = Unpacked(raw, compression)
    data = stream.read(limit + 1)
    if len(data) > limit:
        advice = "" if format == Format.HTML else ". Cut it into documents, or raise `max_text_bytes`"
        yield Notice(name, "", f"it is one document of more than {limit:,} bytes{advice}")
        yield Drop(name, "", "oversized")
    elif damage := stream.resume():
        yield Notice(name, stream.place, damage)
        yield Drop(name, "", "damaged")
    elif format == Format.HTML:
        yield Document(name, "", None, name, Page(data, None))
    else:
        yield from _read_text(name, data)


def _read_text(name: str, data: bytes) -> Iterator[Item]:
    text = data.decode("utf-8-sig", "replace")
    undecoded = text.count(REPLACEMENT) - data.count(REPLACEMENT.encode())
    # Binary files and UTF-16 are full of zeros.
    if undecoded > MAX_UNDECODED_SHARE * len(text) or data.count(0) > 1 + MAX_UNDECODED_SHARE * len(text):
        yield Notice(name, "", NOT_UTF8)
        yield Drop(name, "", "not_text")
        return
    if undecoded:
        line = text.count("\n", 0, text.index(REPLACEMENT)) + 1
        yield Notice(name, f"line {line}", f"bytes that are not UTF-8 became U+FFFD ({undecoded} in the file)")
    yield Document(name, "", None, name, text, file_name=without_compression(name))


def unknown_types(files: list[File]) -> Iterator[Notice]:
    if files:
        others = f", nor {len(files) - 1:,} more such files up to {files[-1].name}" if len(files) > 1 else ""
        yield Notice(files[0].name, "", f"herder does not read this type of file{others}")
