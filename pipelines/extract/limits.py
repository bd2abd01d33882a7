"""Refuse, before parsing, the pages on which an HTML parser's time or memory is quadratic.

One pass over the tags follows the parser's stack of open elements closely enough to bound its work.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from .result import Unparseable

MAX_PAGE_BYTES = 8 * 2**20
MAX_DEPTH = 512
MAX_TAGS = 150_000
MAX_ATTRIBUTES = 500_000
MAX_ATTRIBUTE_PAIRS = 20_000_000
MAX_NAMES = 8_000
MAX_REOPENED_BYTES = 30_000_000

VOID, RAW, BLOCK, SCOPE, IMPLIED, FORMATTING, FOREIGN, ROOT, TABULAR = (1 << bit for bit in range(9))
TAGS = {
    VOID: "area base br col embed hr img input link meta param source track wbr frame",
    RAW: "script style textarea title xmp iframe noembed noframes",
    BLOCK: "article aside blockquote button center dd details dl dt fieldset figure footer form h1 h2 h3 h4 h5 h6 "
    "header li main menu nav noscript ol pre section select summary ul div p address",
    SCOPE: "table td th caption object applet marquee template",
    IMPLIED: "p li dd dt td th tr tbody thead tfoot option a",
    FORMATTING: "b big code em font i nobr s small strike strong tt u",
    FOREIGN: "svg math",
    ROOT: "html head body",
    TABULAR: "table td th tr tbody thead tfoot",
}
NAME_MASK = 2**16 - 1


def name_hash(name: str) -> int:
    value = 0
    for byte in name.encode():
        value = (value * 131 + (byte | 32)) & 0xFFFFFFFFFF
    return value


_flags = {name_hash(name): 0 for names in TAGS.values() for name in names.split()}
for _flag, _names in TAGS.items():
    for _name in _names.split():
        _flags[name_hash(_name)] |= _flag
SLOTS = 4093
KNOWN = np.zeros((SLOTS, 2), np.int64)
KNOWN[[name % SLOTS for name in _flags]] = list(_flags.items())
TABLE = name_hash("table")


def check_limits(html: bytes) -> None:
    tags = np.empty((min(len(html) // 3 + 1, MAX_TAGS), 5), np.int64)
    count = list_tags(np.frombuffer(html, np.uint8), KNOWN, np.zeros(NAME_MASK + 1, np.uint8), tags)
    if not is_shallow(tags[: abs(count)], np.empty((MAX_DEPTH, 5), np.int64), np.empty((MAX_DEPTH, 5), np.int64)):
        raise Unparseable("too_deep")
    if count < 0:
        raise Unparseable("oversized")


@njit(cache=True)
def list_tags(
    html: NDArray[np.uint8], known: NDArray[np.int64], seen: NDArray[np.uint8], tags: NDArray[np.int64]
) -> int:
    """Fill `tags` with (name, flags, 0 for start | 1 for end | 2 for self-closing, length, digest).

    Return their count, negated if the page has too many tags, attributes or distinct names.
    """
    size = len(html)
    at = count = attributes = pairs = names = on_root = raw = 0
    while at < size - 2:
        if html[at] != 60:
            at += 1
            continue
        start = at
        closing = 1 if html[at + 1] == 47 else 0
        at += 1 + closing
        if raw == 0 and at + 2 < size and html[at] == 33 and html[at + 1] == 45 and html[at + 2] == 45:
            while at < size and not (html[at] == 62 and html[at - 1 - (html[at - 1] == 33)] == 45 == html[at - 2]):
                at += 1
        if at >= size or not 97 <= html[at] | 32 <= 122 or (raw != 0 and closing == 0):
            continue
        name = 0
        while at < size and html[at] > 32 and html[at] != 62 and html[at] != 47:
            name = (name * 131 + (html[at] | 32)) & 0xFFFFFFFFFF
            at += 1
        if raw != 0 and name != raw:
            continue
        flags = known[name % SLOTS, 1] if known[name % SLOTS, 0] == name else 0
        own, word, digest, in_value = 0, name, name, False
        while at < size:
            byte = html[at]
            if in_value and byte != 62:
                if byte == 34 or byte == 39:
                    at += 1
                    while at < size and html[at] != byte:
                        if flags & FORMATTING:
                            digest = digest * 131 + html[at]
                        at += 1
                elif byte > 32:
                    while at + 1 < size and html[at + 1] > 32 and html[at + 1] != 62:
                        digest = digest * 131 + html[at]
                        at += 1
                    digest = digest * 131 + html[at]
                in_value = byte <= 32
            elif byte <= 32 or byte == 47 or byte == 61 or byte == 62:
                if word != 0:
                    own += 1
                    digest = digest * 131 + word
                    names += 1 - seen[word & NAME_MASK]
                    seen[word & NAME_MASK] = 1
                word, in_value = 0, byte == 61
                if byte == 62:
                    break
            else:
                word = word * 131 + byte
            at += 1
        # The parser compares each attribute with the element's others, and merges those of repeated root tags.
        on_root += own if flags & ROOT else 0
        pairs += own * (on_root if flags & ROOT else own)
        attributes += own
        if count == len(tags) or attributes > MAX_ATTRIBUTES or pairs > MAX_ATTRIBUTE_PAIRS or names > MAX_NAMES:
            return -count - (count == 0)
        empty = at < size and html[at - 1] == 47
        tags[count, 0], tags[count, 1], tags[count, 2] = name, flags, closing if closing or not empty else 2
        tags[count, 3], tags[count, 4] = at - start + 100 * own, digest
        count += 1
        raw = name if flags & RAW and closing == 0 and not empty else 0
    return count


@njit(cache=True)
def is_shallow(tags: NDArray[np.int64], stack: NDArray[np.int64], orphans: NDArray[np.int64]) -> bool:
    """Orphans are formatting elements left open when their parent closed. The parser copies them into what follows."""
    depth = orphan_count = orphan_bytes = reopened = foreign = 0
    for index in range(len(tags)):
        name, flags, form = tags[index, 0], tags[index, 1], tags[index, 2]
        reopened += orphan_bytes
        if flags & (VOID | RAW | ROOT) or (form == 2 and (flags & FOREIGN or (foreign > 0 and flags == 0))):
            continue
        if form == 1 or flags & IMPLIED:
            barrier = 0 if flags & TABULAR else SCOPE if flags & (BLOCK | FORMATTING) and form == 1 else SCOPE | BLOCK
            level = depth - 1
            while level >= 0 and stack[level, 0] not in (name, TABLE) and not stack[level, 1] & barrier:
                level -= 1
            if level >= 0 and stack[level, 0] == name:
                kept = level
                for inner in range(level, depth):
                    foreign -= (stack[inner, 1] & FOREIGN) // FOREIGN
                    if flags & FORMATTING and stack[inner, 1] & BLOCK:
                        for column in range(5):
                            stack[kept, column] = stack[inner, column]
                        kept += 1
                    elif inner > level and stack[inner, 1] & FORMATTING and not flags & TABULAR:
                        copies = 0
                        for orphan in range(orphan_count):
                            copies += orphans[orphan, 4] == stack[inner, 4]
                        if copies < 3:
                            if orphan_count == MAX_DEPTH:
                                return False
                            for column in range(5):
                                orphans[orphan_count, column] = stack[inner, column]
                            orphan_count, orphan_bytes = orphan_count + 1, orphan_bytes + stack[inner, 3]
                depth = kept
            elif form == 1 and orphan_count > 0 and orphans[orphan_count - 1, 0] == name:
                orphan_count -= 1
                orphan_bytes -= orphans[orphan_count, 3]
        if form != 1:
            if depth == MAX_DEPTH:
                return False
            for column in range(5):
                stack[depth, column] = tags[index, column]
            depth, foreign = depth + 1, foreign + (flags & FOREIGN) // FOREIGN
    return reopened <= MAX_REOPENED_BYTES
