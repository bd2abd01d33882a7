"""The parts of a page that are settled before any block is scored: menus, and what must not be cut in pieces."""

from functools import cache
from typing import NamedTuple

import numpy as np

from .markup import Markup
from .tags import BLOCK, CELL, CONTENT, HEADING, LINK, LISTING, UNREAD, name_hash
from .tokens import BUCKETS, Array, Tokens, tag_buckets

MENU, MAYBE_MENU, MAYBE_LISTING = 1, 2, 3
HINTS = {
    MENU: "<nav <footer contentinfo",
    MAYBE_MENU: "<header menu submenu megamenu menubar nav navbar navigation footer",
    MAYBE_LISTING: "code codeblock highlight highlighter syntaxhighlighter hljs gist crayon cm katex mjx",
}
MIN_LINKED_SHARE = 0.7
MAX_MENU_PROSE = 1500
MAX_MEAN_CELL = 200
TABLE, HEADER_CELL, PARAGRAPH, FORM = map(name_hash, ("table", "th", "p", "form"))


class Regions(NamedTuple):
    """For each tag, whether its text lies in such a region."""

    menu: Array
    table: Array
    listing: Array
    whole: Array
    """Inside a table or a listing, past the tag that opens it."""


@cache
def hint_table() -> Array:
    table = np.zeros(BUCKETS, np.uint8)
    for hint, words in HINTS.items():
        table[tag_buckets(words)] = hint
    return table


def find_regions(markup: Markup, labels: Tokens) -> Regions:
    """`labels` holds the tokens of start tags, with each tag's number for its bag."""
    count, flags, names, opens = len(markup.flags), markup.flags, markup.names, markup.opens
    hinted = np.zeros((len(HINTS) + 1, count), np.bool_)
    hinted[hint_table().take(labels.buckets), labels.bags] = True
    is_table = names == TABLE
    candidates = np.flatnonzero((hinted[1:].any(0) | is_table | (flags & LISTING > 0)) & (flags & BLOCK > 0) & opens)
    size = (markup.text_ends - markup.text_starts) * (markup.within & UNREAD == 0)
    amounts = [
        size,
        size * (markup.within & LINK > 0),
        size * (size > 200) * (markup.within & LINK == 0),
        flags & LINK > 0,
        flags & CONTENT > 0,
        (flags & HEADING > 0) | (names == PARAGRAPH),
        is_table | (names == FORM) | (flags & LISTING > 0),
        (flags & CELL > 0) & opens,
        names == HEADER_CELL,
    ]
    running = np.zeros((len(amounts), count + 1), np.int32)
    for row, amount in zip(running, amounts, strict=True):
        row[1:] = amount
    running.cumsum(1, np.int32, running)
    ends = markup.extent[candidates]
    text, linked, prose, links, content, paragraphs, nested, cells, headers = running[:, ends] - running[:, candidates]

    looks_like_menu = hinted[MAYBE_MENU, candidates] & (links > 5) & (linked > MIN_LINKED_SHARE * text)
    is_menu = hinted[MENU, candidates] | looks_like_menu
    # A menu that was left unclosed has swallowed the page's content.
    is_menu &= (content == 0) & (prose < MAX_MENU_PROSE)
    looks_like_listing = hinted[MAYBE_LISTING, candidates] & (paragraphs == 0) & (linked < 0.1 * text)
    is_listing = (flags[candidates] & LISTING > 0) | looks_like_listing
    has_small_cells = (text < MAX_MEAN_CELL * cells) & (paragraphs <= 2 * cells) & (cells > 3) & (prose < text / 2)
    is_data = is_table[candidates] & (nested == 1) & (content == 0) & (cells > 1) & ~is_listing
    is_data &= (headers > 0) | has_small_cells

    def cover(chosen: Array, skip: int = 0) -> Array:
        if not chosen.any():
            return np.zeros(count, np.bool_)
        opened = np.bincount(candidates[chosen] + skip, minlength=count + 1)
        closed = np.bincount(ends[chosen], minlength=count + 1)
        return (opened - closed).cumsum()[:count] > 0

    return Regions(cover(is_menu), cover(is_data), cover(is_listing), cover(is_data | is_listing, 1))
