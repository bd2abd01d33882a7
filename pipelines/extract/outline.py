"""A page as a sequence of blocks of text, and the containers that group them."""

from typing import NamedTuple

import numpy as np

from .markup import Markup
from .regions import Regions, find_regions
from .result import Unparseable
from .tags import BLOCK, UNREAD, name_hash
from .tokens import Array, Scan, Tokens, scan

WORDS_PER_BLOCK = 24
TOKENS_PER_TAG = 16
INLINE_ELEMENTS_PER_BLOCK = 12
MAX_BLOCKS = 25_000
BREAK, BODY = name_hash("br"), name_hash("body")


class Outline(NamedTuple):
    """A page's tags fall into runs, from one break in the text to the next. A block is a run with text in it.

    A container stands for the elements that hold the same two or more blocks. The first is the page, and outer ones
    come before inner ones. Ranges are half-open.
    """

    markup: Markup
    regions: Regions
    run: Array
    """Of each tag."""
    ink: Array
    """How many characters of each tag's text count."""
    runs: Array
    """Of each block."""
    text: Scan
    """With a bag for each block."""
    tag_tokens: Tokens
    """With a bag for each tag."""
    labels: Tokens
    """The same, with bags for each block's own elements, for each block's inline ones, and for each container."""
    first: Array
    last: Array
    """The blocks of each container."""
    first_tag: Array
    """The innermost element of each container."""


def outline_page(markup: Markup) -> Outline:
    tags = np.arange(len(markup.flags))
    elements = np.flatnonzero((markup.extent > tags) & (markup.within & UNREAD == 0) | (markup.names == BODY))
    labels = scan(
        markup.html, markup.starts[elements], markup.text_starts[elements], elements, TOKENS_PER_TAG, True
    ).tokens
    regions = find_regions(markup, labels)

    has_text = markup.text_ends > markup.text_starts
    is_break = markup.names == BREAK
    breaks = markup.flags & BLOCK > 0
    breaks[1:] |= is_break[1:] & is_break[:-1] & (markup.text_ends - markup.text_starts <= 2)[:-1]
    run = (breaks & ~regions.whole).cumsum()

    parts = np.flatnonzero(has_text & (markup.within & UNREAD == 0) & ~regions.menu)
    text = scan(markup.html, markup.text_starts[parts], markup.text_ends[parts], run[parts], WORDS_PER_BLOCK)
    ink = np.zeros(len(tags), np.int64)
    ink[parts] = text.ink
    is_block = np.bincount(run, ink) > 0
    runs, block_of_run = np.flatnonzero(is_block), is_block.cumsum() - 1
    if len(runs) > MAX_BLOCKS:
        raise Unparseable("oversized")
    words = Tokens(text.tokens.buckets, block_of_run[text.tokens.bags])
    text = Scan(words, text.counts[runs], text.endings[runs], text.digests[runs], ink)

    bags, first, last, first_tag = group_elements(markup, ink, block_of_run[run[ink > 0]], len(runs))
    bags[markup.names == BODY] = 2 * len(runs)
    bags = bags.take(labels.bags)
    grouped = Tokens(labels.buckets[bags >= 0], bags[bags >= 0])
    return Outline(markup, regions, run, ink, runs, text, labels, grouped, first, last, first_tag)


def group_elements(markup: Markup, ink: Array, block_of_piece: Array, count: int) -> tuple[Array, Array, Array, Array]:
    """Each tag's bag of labels, or -1, and the containers. A piece is the text of one tag."""
    pieces_before = np.cumulative_sum(ink > 0, include_initial=True)
    holders = np.flatnonzero(pieces_before[markup.extent] > pieces_before[:-1])
    start, end = pieces_before[holders], pieces_before[markup.extent[holders]]
    first, last = block_of_piece[start], block_of_piece[end - 1] + 1
    is_container = (last - first > 1) | (holders == 0)
    is_inline = ~is_container & (end - start < np.bincount(block_of_piece)[first])

    bags = np.full(len(ink), -1)
    bags[holders] = first
    inline = first[is_inline]
    rank = np.arange(len(inline)) - inline.searchsorted(inline)
    bags[holders[is_inline]] = np.where(rank < INLINE_ELEMENTS_PER_BLOCK, count + inline, -1)
    keys = (first * (count + 1) + count - last)[is_container]
    distinct = np.unique(keys)
    container = distinct.searchsorted(keys)
    bags[holders[is_container]] = 2 * count + container
    first_tag = np.zeros(len(distinct), np.int64)
    first_tag[container] = holders[is_container]
    return bags, distinct // (count + 1), count - distinct % (count + 1), first_tag
