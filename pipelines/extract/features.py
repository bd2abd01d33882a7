"""What the network is told about a page's blocks and containers."""

import re
from typing import NamedTuple

import numpy as np

from .outline import BREAK, Outline
from .tags import CODE, CONTROL, HEADING, HEADLINE, LINK, name_hash
from .tokens import COLON, COMMA, DIGIT, LOWER, NEWLINE, QUOTE, SPACE, STOP, SYMBOL, UPPER, WIDE, Array, Tokens, scan

# A Chinese, Japanese or Korean character says about as much as this many letters.
WIDE_LETTERS = 2.5
IMAGE = name_hash("img")
TITLE = re.compile(rb"<title[^>]*>([^<]*)")
DESCRIPTION = re.compile(rb"<meta [^>]{0,600}description[^>]*")
HEAD_BYTES = 30_000
OVERLAP_SLOTS = 2**13


class Page(NamedTuple):
    blocks: Array
    containers: Array
    words: Tokens
    labels: Tokens
    size: Array
    """Of each block, in letters."""
    parent: Array
    """Each block's innermost container."""
    above: Array
    """Each container's parent. The page is its own."""
    first: Array
    last: Array
    group: Array
    """Blocks with the same labels, in containers with the same labels, share a group."""


def describe(outline: Outline) -> Page:
    count, first, last, labels = len(outline.runs), outline.first, outline.last, outline.labels
    parent, parents, depth = np.zeros(count, np.int64), [0], [0]
    for number, (start, end) in enumerate(zip(first[1:].tolist(), last[1:].tolist(), strict=True), 1):
        parents.append(parent.item(start))
        depth.append(depth[parents[-1]] + 1)
        parent[start:end] = number
    above = np.array(parents)

    shapes = np.bincount(labels.bags, labels.buckets, 2 * count + len(first)).astype(np.int64)
    group = earliest_equal((shapes[:count] << 30) + shapes[2 * count + parent])
    blocks, masses = block_features(outline, group, np.array(depth)[parent])
    containers = container_features(masses, first, last, above, parent)
    return Page(blocks, containers, outline.text.tokens, labels, masses[0], parent, above, first, last, group)


def earliest_equal(keys: Array) -> Array:
    order = keys.argsort(kind="stable")
    return order[keys[order].searchsorted(keys)]


def tally(outline: Outline) -> Array:
    """Sums over each block's tags. Images and controls count for the block that they are in, or come before."""
    markup, ink, regions = outline.markup, outline.ink, outline.regions
    shown = markup.opens & ~regions.menu
    amounts = [
        ink,
        *(ink * (markup.within & flag > 0) for flag in (LINK, CODE, HEADING, HEADLINE)),
        ink * regions.listing,
        ink * regions.table,
        (ink > 0) | (markup.names == BREAK),
        (markup.names == IMAGE) & shown,
        (markup.flags & CONTROL > 0) & shown,
    ]
    ends = outline.run.searchsorted(outline.runs, "right")
    return np.add.reduceat(np.array(amounts)[:, : ends[-1]], np.concatenate([[0], ends[:-1]]), 1)


def block_features(outline: Outline, group: Array, depth: Array) -> tuple[Array, Array]:
    """Return the features, and the quantities that add up over containers."""
    counts, count, ending = outline.text.counts.T, len(group), outline.text.endings
    ink, linked, code, *within, pieces, images, controls = tally(outline)
    heading, headline, listing, table = np.array(within) > ink / 2
    size = counts[:NEWLINE].sum(0) + (WIDE_LETTERS - 1) * counts[WIDE]
    origin = earliest_equal(outline.text.digests)
    links = linked / ink
    place = np.arange(count)
    repeated = origin < place
    prose = size * (1 - links) * np.clip((size - 30) / 90, 0.02, 1) * (1 - 0.8 * repeated) + 0.1
    before = (prose.cumsum() - prose) / prose.sum()
    in_title, in_description = overlap(outline)
    top = int(np.argmax(in_title * np.minimum(size, 60) * (0.4 + heading * 0.3 + headline * 0.5) + 10 * headline))
    members = np.bincount(group)[group]
    columns = [
        *np.log1p([size, prose, members, depth, *counts[[COMMA, STOP]], pieces]) / 3,
        *(counts[[SPACE, UPPER, DIGIT, COMMA, STOP, COLON, SYMBOL]] / size) ** 0.5,
        np.minimum(size / 100, 1),
        counts[LOWER] + counts[UPPER] + counts[WIDE] == 0,
        links,
        links > 0.9,
        links > 0,
        *(ending == last for last in (STOP, COLON, DIGIT, SYMBOL, QUOTE)),
        code / ink,
        listing,
        table,
        np.minimum(images, 3) / 2,
        np.minimum(controls, 3) / 2,
        heading * links,
        repeated,
        np.log(np.bincount(origin)[origin]) / 2,
        place / count,
        before,
        np.sqrt(prose / prose.sum()),
        np.sqrt(np.bincount(group, prose)[group] / prose.sum()),
        np.bincount(group, links)[group] / members,
        heading,
        headline,
        in_title,
        in_description,
        place == top,
        place > top,
        np.log1p(abs(place - top)) / 4,
        before - before[top],
        np.full(count, np.log(count) / 5),
        np.full(count, np.log1p(prose.sum()) / 8),
    ]
    masses = [size, prose, size * links, links > 0.9, heading, place == top, repeated, ending == STOP, listing | table]
    masses += [images > 0, controls > 0, heading * links]
    return np.array(columns, np.float32).T, np.array(masses, np.float64)


def overlap(outline: Outline) -> tuple[Array, Array]:
    """The shares of each block's first tokens that are in the page's title, and in its description."""
    html, words, count = outline.markup.html, outline.text.tokens, len(outline.runs)
    title, description = TITLE.search(html, 0, HEAD_BYTES), DESCRIPTION.search(html, 0, HEAD_BYTES)
    spans = title.span(1) if title else (0, 0), description.span() if description else (0, 0)
    starts, ends = np.array(list(zip(*spans, strict=True)))
    stated = scan(html, starts, ends, np.arange(2), 80).tokens
    present = np.zeros((2, OVERLAP_SLOTS), np.bool_)
    present[stated.bags, stated.buckets % OVERLAP_SLOTS] = True
    in_title, in_description = present.take(words.buckets & OVERLAP_SLOTS - 1, 1)
    tokens = np.bincount(words.bags, minlength=count) + 1
    return np.bincount(words.bags, in_title, count) / tokens, np.bincount(words.bags, in_description, count) / tokens


def container_features(masses: Array, first: Array, last: Array, above: Array, parent: Array) -> Array:
    running = np.cumulative_sum(masses, axis=1, include_initial=True)
    size, prose, linked, *shares = running[:, last] - running[:, first]
    blocks = last - first
    direct = np.bincount(parent, masses[1], len(first))
    below = np.bincount(above[1:], direct[1:], len(first))
    children = np.bincount(parent, minlength=len(first)) + np.bincount(above[1:], minlength=len(first))
    columns = [
        *(np.log1p(amount) / 4 for amount in (size, prose, blocks, children, size / blocks, direct)),
        *(share / blocks for share in shares),
        shares[2],
        shares[-1] > 0.5,
        masses[-3, first],
        linked / size,
        prose / size,
        prose / prose[0],
        np.sqrt(size / size[0]),
        prose / prose[above],
        blocks / blocks[above],
        direct / prose,
        direct / direct.max(),
        (direct + below / 2) / (direct + below / 2).max(),
        running[1, first] / prose[0],
        running[1, last] / prose[0],
    ]
    return np.array(columns, np.float32).T
