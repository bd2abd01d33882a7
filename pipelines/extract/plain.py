"""The code, formulas and tables of a plain text."""

import re

from ...core.documents import Kind, Span

FENCE = re.compile(rb"^```.*?^```", re.MULTILINE | re.DOTALL)


def find_spans(text: str, name: str = "") -> list[Span]:
    return [Span(*match.span(), Kind.CODE) for match in FENCE.finditer(text.encode())]
