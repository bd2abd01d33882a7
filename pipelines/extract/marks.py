"""Code, formulas and tables travel through extraction between NULs, which no parsed page contains."""

from ...core.documents import Kind, Span
from .result import Extracted
from .tex import tex_ranges

EDGE = "\0"
# Each costs a turn of a Python loop. No real page comes near.
MAX_TEX_DELIMITERS = 100_000


def mark(text: str, kind: Kind) -> str:
    """Marks do not nest: the outer one holds."""
    return f"{EDGE}{chr(kind)}{unmark(text)}{EDGE}"


def unmark(text: str) -> str:
    if EDGE not in text:
        return text
    parts = text.split(EDGE)
    parts[1::2] = [part[1:] for part in parts[1::2]]
    return "".join(parts)


def resolve(marked: str) -> Extracted:
    """Turn marks into spans, and add those of the TeX that the page left for the browser to typeset."""
    pieces: list[bytes] = []
    spans: list[Span] = []
    offset = 0
    flooded = len(marked) > MAX_TEX_DELIMITERS and marked.count("$") + marked.count("\\") > MAX_TEX_DELIMITERS
    for index, part in enumerate(marked.split(EDGE)):
        piece = part[index % 2 :].encode()
        if index % 2 == 0:
            ranges = () if flooded else tex_ranges(piece)
            spans += [Span(offset + start, offset + end, Kind.FORMULA) for start, end in ranges]
        elif piece:
            spans.append(Span(offset, offset + len(piece), Kind(ord(part[0]))))
        pieces.append(piece)
        offset += len(piece)
    return Extracted(b"".join(pieces).decode(), spans)
