"""One page, from bytes to its main content."""

import re
from functools import cache
from hashlib import sha256

from ...core.recipe.reading import Extraction
from .baselines import baseline_text, installed_version
from .charset import is_utf8, may_be_utf8, to_utf8
from .cutting import cut
from .features import describe
from .markup import MAX_PAGE_BYTES, Markup, read_markup
from .model import WEIGHTS, Model, shipped_model
from .outline import Outline, outline_page
from .plain import find_spans
from .render import render
from .result import Extracted, Unparseable
from .selection import select

# Raise it with every change to the code that changes a text or its spans.
VERSION = 4
ASCIIMATH = re.compile(rb"<script [^>]{0,200}?(?:(?i:asciimath)|config=(?:TeX-MML-)?AM_)")


def extract_page(html: bytes, charset: str | None, config: Extraction) -> Extracted:
    """`charset` is the HTTP header's. Raises `Unparseable` for a page that is too large or too deeply nested."""
    if len(html) > MAX_PAGE_BYTES:
        raise Unparseable("oversized")
    if config.extractor == "herder":
        return main_content(outline_page(decoded_markup(html, charset)), shipped_model(), config.alt_text)
    html = to_utf8(html, charset)
    read_markup(html)
    text = baseline_text(config.extractor, html.decode(), config.alt_text)
    return Extracted(text, find_spans(text))


def decoded_markup(html: bytes, charset: str | None) -> Markup:
    # Most pages are UTF-8, and only what is left after slimming has to be checked for it.
    if may_be_utf8(html) and is_utf8((markup := read_markup(html)).html):
        return markup
    return read_markup(to_utf8(html, charset))


def main_content(outline: Outline, model: Model, alt_text: bool = False) -> Extracted:
    markup = outline.markup
    kept = select(outline, describe(outline), model) if len(outline.runs) else ~outline.regions.menu
    return render(cut(outline, kept), alt_text, has_asciimath=ASCIIMATH.search(markup.html, 0, 20_000) is not None)


def fingerprint(config: Extraction) -> str:
    """All that decides the output, besides the page and the config."""
    return f"{VERSION}-{extractor_version(config.extractor)}"


@cache
def extractor_version(name: str) -> str:
    if name == "herder":
        return f"herder-{sha256(WEIGHTS.read_bytes()).hexdigest()[:16]}"
    return f"{name}-{installed_version(name)}"
