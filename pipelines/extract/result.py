"""What extraction gives for a page."""

from typing import NamedTuple

from ...core.documents import Span


class Extracted(NamedTuple):
    """A page's main content, one block a line. The text is empty if the page has none."""

    text: str
    spans: list[Span]


class Unparseable(Exception):
    """A page that has to be dropped."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason
