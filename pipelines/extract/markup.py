"""A slimmed page with the extent of each element, and the limits within which it is safe to parse.

An HTML parser takes quadratic time or memory on some nestings, so they are refused before it sees them.
"""

from typing import NamedTuple

import numpy as np

from ..kernels import compiled
from .result import Unparseable
from .slim import END_TAG, FAMILY, FLAGS, FORM, FROM, NAME, SELF_CLOSING, TO, Bytes, Table, inner, slim
from .tags import BLOCK, FOREIGN, FORMATTING, IMPLIED, ROOT, SCOPE, SOFT, SPECIAL, TABULAR, VOID, name_hash

MAX_PAGE_BYTES = 8 * 2**20
MAX_DEPTH = 512
MAX_TAGS = 120_000
MAX_TAG_NAMES = 2_000
MAX_REOPENED_BYTES = 20_000_000
ELEMENT_BYTES = 200
TABLE, PARAGRAPH, ANCHOR = map(name_hash, ("table", "p", "a"))


class Markup(NamedTuple):
    """One entry for each tag. A tag's text is that between it and the next."""

    html: bytes
    names: Table
    flags: Table
    starts: Table
    text_starts: Table
    text_ends: Table
    opens: np.ndarray
    """Whether it is a start tag."""
    extent: Table
    """For a start tag, the tag that closes its element. Otherwise itself."""
    element: Table
    """For an end tag, the start tag that it closes. Otherwise itself."""
    within: Table
    """The flags of all the elements that hold its text."""


def read_markup(html: bytes) -> Markup:
    slimmed, tags = slim(html, MAX_TAGS)
    count = len(tags)
    extent, element, within = np.arange(count), np.arange(count), np.zeros(count, np.int64)
    stack, orphans = np.zeros(MAX_DEPTH, np.int64), np.zeros((MAX_DEPTH + 1, 2), np.int64)
    if not nest(np.frombuffer(slimmed, np.uint8), tags, stack, orphans, extent, element, within):
        raise Unparseable("too_deep")
    if is_oversized(slimmed, tags):
        raise Unparseable("oversized")
    names, _, flags, form, starts, text_starts = np.ascontiguousarray(tags.T)
    text_ends = np.concatenate([starts[1:], [len(slimmed)]])
    return Markup(slimmed, names, flags, starts, text_starts, text_ends, form != END_TAG, extent, element, within)


def is_oversized(html: bytes, tags: Table) -> bool:
    if len(html) < 3 * MAX_TAGS and len(tags) < 5 * MAX_TAG_NAMES:
        return False
    # MathML in a script or an attribute is parsed later, so its tags count too.
    all_tags = html.count(b"<") + html.count(b"&lt;m")
    return all_tags >= MAX_TAGS or len(html) > 2 * MAX_PAGE_BYTES or len(np.unique(tags[:, NAME])) > MAX_TAG_NAMES


@inner
def closed_level(tags: Table, stack: Table, depth: int, tag: int) -> int:
    """The level of the open element that a tag closes, or 0 if there is none."""
    family, flags, is_end = tags[tag, FAMILY], tags[tag, FLAGS], tags[tag, FORM] == END_TAG
    barrier = SCOPE | SPECIAL
    if (not is_end) & (flags & IMPLIED == 0):
        family = PARAGRAPH * (flags & BLOCK != 0)
    elif flags & TABULAR:
        barrier = 0
    elif is_end:
        barrier = SCOPE if flags & (SPECIAL | SOFT | FORMATTING) else SCOPE | SPECIAL | SOFT
    level = (depth - 1) * (family != 0)
    while (level > 0) & (tags[stack[level], FAMILY] != family):
        level = (level - 1) * ((tags[stack[level], NAME] != TABLE) & (tags[stack[level], FLAGS] & barrier == 0))
    return level


@inner
def add_orphan(html: Bytes, tags: Table, orphans: Table, count: int, tag: int) -> int:
    """An orphan is a formatting element that was still open when its parent closed.

    The parser copies orphans into all that follows, though never more than three alike. Return 1 if this one counts.
    """
    digest = alike = 0
    for at in range(tags[tag, FROM], tags[tag, TO]):
        digest = digest * 131 + html[at]
    for orphan in range(count):
        alike += orphans[orphan, 1] == digest
    orphans[count, 0], orphans[count, 1] = tag, digest
    return 1 if alike < 3 else 0


@compiled()
def nest(html: Bytes, tags: Table, stack: Table, orphans: Table, extent: Table, element: Table, within: Table) -> bool:
    """Follow the parser's stack of open elements, in its usual cases. False if the page is too deeply nested."""
    depth, orphan_count, orphan_bytes, reopened = np.int64(1), np.int64(0), 0, 0
    extent[0] = len(tags)
    for tag in range(1, len(tags)):
        flags, form = tags[tag, FLAGS], tags[tag, FORM]
        reopened += orphan_bytes
        level = closed_level(tags, stack, depth, tag)
        if level:
            closed, depth = depth, level
            element[tag] = stack[level] if form == END_TAG else tag
            for place in range(level, closed):
                other = stack[place]
                if (flags & FORMATTING != 0) & (tags[other, FLAGS] & (SPECIAL | SOFT) != 0):
                    stack[depth], depth = other, depth + 1
                    continue
                extent[other] = tag
                is_orphan = (place > level) & (tags[other, FLAGS] & FORMATTING != 0) & (flags & TABULAR == 0)
                if is_orphan & (tags[other, NAME] != ANCHOR) & (orphan_count < MAX_DEPTH):
                    added = add_orphan(html, tags, orphans, orphan_count, other)
                    orphan_count += added
                    orphan_bytes += added * (ELEMENT_BYTES + tags[other, TO] - tags[other, FROM])
        elif (form == END_TAG) & (orphan_count > 0) & (tags[orphans[orphan_count - 1, 0], NAME] == tags[tag, NAME]):
            orphan_count -= 1
            other = orphans[orphan_count, 0]
            orphan_bytes -= ELEMENT_BYTES + tags[other, TO] - tags[other, FROM]
        around = within[stack[depth - 1]]
        is_empty = (form == SELF_CLOSING) & ((flags | around) & FOREIGN != 0) & (flags & (BLOCK | FORMATTING) == 0)
        if (form != END_TAG) & (flags & (VOID | ROOT) == 0) & (not is_empty):
            if (depth == MAX_DEPTH) | (orphan_count == MAX_DEPTH):
                return False
            stack[depth], depth, extent[tag] = tag, depth + 1, len(tags)
            around |= flags
        within[tag] = around
    return reopened <= MAX_REOPENED_BYTES
