"""One page, from bytes to its main content."""

from functools import cache
from hashlib import sha256

from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser

from ...core.recipe.reading import Extraction
from .baselines import baseline_text, installed_version
from .blocks import Layout
from .charset import to_utf8
from .features import describe
from .limits import MAX_PAGE_BYTES, check_limits
from .marks import resolve
from .model import WEIGHTS, Model, shipped_model
from .plain import find_spans
from .result import Extracted, Unparseable
from .selection import select
from .walk import read_layout

# Raise it with every change to the code that changes a text or its spans.
VERSION = 1


def extract_page(html: bytes, charset: str | None, config: Extraction) -> Extracted:
    """`charset` is the HTTP header's. Raises `Unparseable` for a page that is too large or too deeply nested."""
    if config.extractor == "herder":
        return main_content(parse_page(html, charset, config.alt_text), shipped_model())
    text = baseline_text(config.extractor, checked_utf8(html, charset).decode(), config.alt_text)
    return Extracted(text, find_spans(text))


def checked_utf8(html: bytes, charset: str | None) -> bytes:
    if len(html) > MAX_PAGE_BYTES:
        raise Unparseable("oversized")
    html = to_utf8(html, charset)
    check_limits(html)
    return html


def parse_page(html: bytes, charset: str | None, alt_text: bool = False) -> Layout:
    return read_layout(LexborHTMLParser(checked_utf8(html, charset), options=LexborDocumentOptions.WO_EVENTS), alt_text)


def main_content(layout: Layout, model: Model) -> Extracted:
    if not layout.blocks:
        return Extracted("", [])
    page = describe(layout)
    return resolve("\n".join(block.text for block in select(layout.blocks, page, model.chances(page))))


def fingerprint(config: Extraction) -> str:
    """All that decides the output, besides the page and the config."""
    return f"{VERSION}-{extractor_version(config.extractor)}"


@cache
def extractor_version(name: str) -> str:
    if name == "herder":
        return f"herder-{sha256(WEIGHTS.read_bytes()).hexdigest()[:16]}"
    return f"{name}-{installed_version(name)}"
