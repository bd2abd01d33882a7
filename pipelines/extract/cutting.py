"""Cut the kept part out of a page's markup, with no more tags than it takes to write its text."""

from functools import cache

import numpy as np

from .outline import BREAK as BREAK_TAG
from .outline import TOKENS_PER_TAG, Outline
from .render import SPECIAL_CLASSES
from .tags import BLOCK, CODE, LINK, PLAIN, TABULAR
from .tokens import BUCKETS, Array, tag_buckets
from .writer import BREAK

# A permalink is one character long.
LONGEST_PERMALINK = 6


@cache
def telling_buckets() -> Array:
    """The tokens of every class and attribute that can change how an element is written."""
    table = np.zeros(BUCKETS, np.bool_)
    for name in (*SPECIAL_CLASSES, "hidden", "none", "pre"):
        table[tag_buckets(name)[-1]] = True
    return table


def running(values: Array) -> Array:
    return np.cumulative_sum(values, dtype=np.int64, include_initial=True)


def plain_tags(outline: Outline) -> Array:
    """The tags that mean either nothing to the text or just a new line. Parsing and walking them would be waste."""
    markup, tokens = outline.markup, outline.tag_tokens
    tags = np.arange(len(markup.flags))
    telling = (markup.flags & PLAIN == 0) & (markup.extent > tags)
    telling[tokens.bags[telling_buckets().take(tokens.buckets)]] = True
    telling |= np.bincount(tokens.bags, minlength=len(tags)) == TOKENS_PER_TAG
    size = markup.text_ends - markup.text_starts
    telling |= (markup.flags & LINK > 0) & (markup.extent == tags + 1) & (size > 0) & (size <= LONGEST_PERMALINK)
    telling |= (markup.flags & BLOCK > 0) & ((markup.within & (TABULAR | CODE) > 0) | outline.regions.whole)
    # Whatever closes such an element has to stay too, or it would run on.
    before, closers = running(telling), markup.extent[telling]
    telling |= before[markup.extent] > before[:-1]
    telling[markup.element[closers[closers < len(tags)]]] = True
    return (markup.flags & PLAIN > 0) & ~telling[markup.element]


def cut(outline: Outline, kept: Array) -> bytes:
    """The texts of the kept tags, within the elements that hold them."""
    markup = outline.markup
    before = running(kept)
    stays = (kept | (before[markup.extent] > before[:-1])[markup.element]) & ~plain_tags(outline)
    # Each tag is followed by its text.
    starts, lengths = np.empty((2, 2 * len(kept)), np.int64)
    starts[::2], lengths[::2] = markup.starts, (markup.text_starts - markup.starts) * stays
    starts[1::2], lengths[1::2] = markup.text_starts, (markup.text_ends - markup.text_starts) * kept

    # A line ends where a block's tag has gone, unless nothing was written since the last such place.
    gone = 2 * np.flatnonzero(((markup.flags & BLOCK > 0) | (markup.names == BREAK_TAG)) & ~stays)
    written = running(lengths)[gone]
    seams = gone[written > np.concatenate([[0], written[:-1]])[: len(gone)]]
    starts[seams], lengths[seams] = len(markup.html), 1

    offsets = running(lengths)
    source = np.frombuffer(markup.html + BREAK.encode(), np.uint8)
    return source.take(np.arange(offsets[-1]) + (starts - offsets[:-1]).repeat(lengths)).tobytes()
