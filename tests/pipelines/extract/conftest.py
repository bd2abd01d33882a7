import pytest

from herder.core.recipe.reading import Extraction
from herder.pipelines.extract import extract_page

OPENING = "The method is easier to follow with an example, so this section works through one from start to finish."
CLOSING = "That is all there is to it, and the next section shows how the same idea extends to harder problems."


@pytest.fixture
def article():
    """Extract markup set between two paragraphs. Gives its text, and the kind and text of each span."""

    def extract(markup, head="", **settings):
        page = (
            f"<html><head><title>Notes</title>{head}</head><body><nav><a href='/'>Home</a> <a href='/a'>About</a></nav>"
            f"<article><p>{OPENING}</p>{markup}<p>{CLOSING}</p></article><footer>All rights reserved</footer>"
        )
        text, spans = extract_page(page.encode(), None, Extraction(**settings))
        assert text.startswith(OPENING + "\n") and text.endswith("\n" + CLOSING)
        found = [(span.kind.name, text.encode()[span.start : span.end].decode()) for span in spans]
        return text[len(OPENING) + 1 : -len(CLOSING) - 1], found

    return extract
