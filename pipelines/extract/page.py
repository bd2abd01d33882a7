"""One page, from bytes to its main content."""

from selectolax.lexbor import LexborHTMLParser

from ...core.recipe.reading import Extraction
from .result import Extracted, Unparseable

VERSION = 0
MAX_PAGE_BYTES = 8 * 2**20


def extract_page(html: bytes, charset: str | None, config: Extraction) -> Extracted:
    if len(html) > MAX_PAGE_BYTES:
        raise Unparseable("oversized")
    if html.count(b"<div") - html.count(b"</div") > 2000:
        raise Unparseable("too_deep")
    try:
        source = html.decode(charset or "utf-8", "replace")
    except LookupError:
        source = html.decode("utf-8", "replace")
    tree = LexborHTMLParser(source)
    tree.strip_tags(["script", "style", "nav", "footer"])
    lines = [" ".join(node.text().split()) for node in tree.css("h1,h2,h3,p,pre")] or [tree.text().strip()]
    return Extracted("\n".join(filter(None, lines)), [])


def fingerprint(config: Extraction) -> str:
    return f"{config.extractor}-{VERSION}"
