"""What the network is told about a page's blocks and containers."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...core.documents import Kind
from .blocks import Layout
from .marks import EDGE
from .tokens import COLON, COMMA, DIGIT, LOWER, SPACE, STOP, SYMBOL, UPPER, WIDE, Tokens, character_classes, tokenize

WORDS_PER_BLOCK = 24
TOKENS_PER_LABEL = 40
# A Chinese, Japanese or Korean character says about as much as this many letters.
WIDE_LETTERS = 2.5
WINDOW = 6
Array = NDArray[Any]


class Page(NamedTuple):
    """Containers are numbered from the root down. Ranges of blocks are half-open."""

    blocks: Array
    containers: Array
    words: Tokens
    """Of each block."""
    labels: Tokens
    """Of each block, then of each block's inline elements, then of each container."""
    weight: Array
    """How much each block counts in a mean."""
    parent: Array
    """Each block's innermost container."""
    above: Array
    """Each container's parent. The root is its own."""
    first: Array
    last: Array
    group: Array
    """Blocks with the same labels, in containers with the same labels, share a group."""


def describe(layout: Layout) -> Page:
    blocks, containers = layout.blocks, layout.containers[::-1]
    count = len(blocks)
    first = np.array([0] + [container.first for container in containers])
    last = np.array([count] + [container.last for container in containers])
    parent, above, depth = np.zeros(count, np.int64), [0], [0]
    for number, container in enumerate(containers, 1):
        above.append(parent.item(container.first))
        depth.append(depth[above[-1]] + 1)
        parent[container.first : container.last] = number

    texts = [block.text for block in blocks]
    outer = [f"xbody {layout.page_type}"] + [container.label for container in containers]
    own = [block.label or "xbare" for block in blocks]
    labels = tokenize([*own, *(block.inner for block in blocks), *outer], TOKENS_PER_LABEL, False)
    words = tokenize(texts, WORDS_PER_BLOCK, True)
    groups: dict[tuple[int, int], int] = {}
    shapes = np.diff(np.append(0, labels.buckets.cumsum())[np.append(0, labels.ends)])
    keys = zip(shapes[:count].tolist(), shapes[2 * count + parent].tolist(), strict=True)
    group = np.array([groups.setdefault(key, len(groups)) for key in keys])

    of_blocks, masses = block_features(layout, texts, words, group, np.array(depth)[parent])
    of_containers = container_features(masses, first, last, np.array(above), parent)
    weight = np.sqrt(masses[0] / 100).astype(np.float32)
    return Page(of_blocks, of_containers, words, labels, weight, parent, np.array(above), first, last, group)


def block_features(layout: Layout, texts: list[str], words: Tokens, group: Array, depth: Array) -> tuple[Array, Array]:
    """Return the features, and the quantities that add up over containers."""
    counts, count = words.counts.T.astype(np.float32), len(texts)
    length = counts.sum(0)
    size = length + (WIDE_LETTERS - 1) * counts[WIDE]
    copies, earliest = Counter(texts), dict(zip(reversed(texts), range(count - 1, -1, -1), strict=True))
    linked, kind, hidden, images, controls, heading, headline, lines, marks, copy_count, origin, ending = np.array(
        [
            (
                block.linked,
                block.kind or 0,
                block.hidden,
                block.images,
                block.controls,
                " xh" in block.label and " xheader" not in block.label,
                " xh1" in block.label,
                text.count("\n"),
                text.count(EDGE),
                copies[text],
                earliest[text],
                ord((text.rstrip("\"'”“’»«)」") or text)[-1]),
            )
            for block, text in zip(layout.blocks, texts, strict=True)
        ]
    ).T
    ending = character_classes()[np.minimum(ending, 0xFFFF)]
    links = np.minimum(linked / length, 1)
    place = np.arange(count)
    repeated = origin < place
    prose = size * (1 - links) * np.clip((size - 30) / 90, 0.02, 1) * (1 - 0.8 * repeated) + 0.1
    before = (prose.cumsum() - prose) / prose.sum()
    in_title, in_description = overlap(words, layout.title), overlap(words, layout.description)
    top = int(np.argmax(in_title * np.minimum(size, 60) * (0.4 + heading * 0.3 + headline * 0.5) + 10 * headline))
    members = np.bincount(group)[group]
    columns = [
        *(np.log1p(amount) / 3 for amount in (size, prose, lines, marks, counts[COMMA], counts[STOP], members, depth)),
        *(counts[[SPACE, UPPER, DIGIT, COMMA, STOP, COLON, SYMBOL]] / size) ** 0.5,
        np.minimum(size / 100, 1),
        counts[LOWER] + counts[UPPER] + counts[WIDE] == 0,
        links,
        links > 0.9,
        links > 0,
        *(ending == last for last in (STOP, COLON, DIGIT, SYMBOL)),
        *(kind == special for special in (Kind.CODE, Kind.TABLE)),
        hidden,
        np.minimum(images, 3) / 2,
        np.minimum(controls, 3) / 2,
        heading * links,
        repeated,
        np.log(copy_count) / 2,
        place / count,
        before,
        np.sqrt(prose / prose.sum()),
        np.sqrt(np.bincount(group, prose)[group] / prose.sum()),
        np.bincount(group, links)[group] / members,
        in_title,
        in_description,
        place == top,
        place > top,
        np.log1p(abs(place - top)) / 4,
        before - before[top],
        np.full(count, np.log(count) / 5),
        np.full(count, np.log1p(prose.sum()) / 8),
    ]
    masses = [size, prose, size * links, links > 0.9, heading, place == top, repeated, ending == STOP, kind > 0]
    masses += [images > 0, controls > 0, heading * links]
    return np.array(columns, np.float32).T, np.array(masses, np.float64)


def overlap(words: Tokens, text: str) -> Array:
    """The share of each block's first tokens that are in `text`."""
    present = np.zeros(2**13, np.bool_)
    present[tokenize([text[:500]], 80, True).buckets & 2**13 - 1] = True
    bounds = np.append(0, words.ends)
    hits = np.append(0, present[words.buckets & 2**13 - 1].cumsum())[bounds]
    return (hits[1:] - hits[:-1]) / (bounds[1:] - bounds[:-1] + 1)


def container_features(masses: Array, first: Array, last: Array, above: Array, parent: Array) -> Array:
    running = np.zeros((len(masses), masses.shape[1] + 1))
    np.cumsum(masses, 1, out=running[:, 1:])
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
