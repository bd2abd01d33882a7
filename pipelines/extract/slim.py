"""One compiled pass over a page's bytes, which lists its tags and leaves out what extraction never reads.

Scripts, styles, comments, indentation and unread attributes are two thirds of a typical page.
"""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from ..kernels import compiled
from .tags import BLOCK, FOREIGN, HASH_BASE, HASH_MASK, KEPT, KNOWN, LINK, RAW, SLOTS, VERBATIM, name_hash

Bytes = NDArray[np.uint8]
Table = NDArray[np.int64]
# The columns of a tag's row. The last two are its place in the slimmed page.
NAME, FAMILY, FLAGS, FORM, FROM, TO = range(6)
START_TAG, END_TAG, SELF_CLOSING = range(3)
LESS, GREATER, SLASH, EQUALS, BANG, QUERY, DASH, QUOTE, APOSTROPHE, SPACE = map(np.uint8, b"<>/=!?-\"' ")
LESS_ENTITY = np.frombuffer(b"&lt;", np.uint8)
TYPE, SCRIPT = name_hash("type"), name_hash("script")
MAX_ATTRIBUTES, MAX_VALUE_BYTES = 12, 20_000
# The first tag stands for the page, and the padding lets the loops look ahead.
PROLOGUE, PADDING = b"<x-page>", b" " * 8
# A function that only compiled code calls needs no wrappers, which take time to compile.
NO_WRAPPERS: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
inner = njit(**NO_WRAPPERS)


def slim(html: bytes, max_tags: int) -> tuple[bytes, Table]:
    """The slimmed page and its tags, up to `max_tags` of them."""
    source = np.frombuffer(b"".join((PROLOGUE, html, PADDING)), np.uint8)
    out, tags = np.empty(4 * len(source), np.uint8), np.empty((min(len(source) // 3, max_tags), 6), np.int64)
    written, count = copy_page(source, len(source) - len(PADDING), KNOWN, out, tags)
    return out[:written].tobytes(), tags[:count]


@inner
def find(html: Bytes, at: int, size: int, byte: np.uint8) -> int:
    # Unsigned indices spare a check for wrapping around.
    while at < size and html[np.uint64(at)] != byte:
        at += 1
    return at


@inner
def skip_spaces(html: Bytes, at: int, size: int) -> int:
    while at < size and html[np.uint64(at)] <= SPACE:
        at += 1
    return at


@inner
def copy(html: Bytes, start: int, end: int, out: Bytes, written: int) -> int:
    for offset in range(end - start):
        out[np.uint64(written + offset)] = html[np.uint64(start + offset)]
    return written + end - start


@inner
def read_name(html: Bytes, at: int) -> tuple[int, int]:
    name = 0
    # "<", "=" and ">" are consecutive bytes.
    while (html[at] > SPACE) & (html[at] != SLASH) & ((html[at] < LESS) | (html[at] > GREATER)):
        name = (name * HASH_BASE + (html[at] | 32)) & HASH_MASK
        at += 1
    return name, at


@inner
def end_of_raw_text(html: Bytes, at: int, size: int, name: int) -> int:
    """Where the element's end tag begins. In a script, one after `<script` in a comment does not count."""
    escapes, at = 0, find(html, at, size, LESS)
    while at < size:
        closing = 1 if html[at + 1] == SLASH else 0
        found, end = read_name(html, at + 1 + closing)
        if (found == name) & (closing == 1) & (escapes < 2):
            break
        if (found == name) & (escapes > 0):
            escapes = 2 - closing
        elif (html[at + 1] == BANG) & (html[at + 2] == DASH) & (name == SCRIPT) & (escapes == 0):
            escapes = 1
        start, at = at, find(html, end, size, LESS)
        for place in range(start + 2, at * (escapes > 0)):
            escapes *= (html[place] != GREATER) | (html[place - 1] != DASH) | (html[place - 2] != DASH)
    return at


@inner
def copy_attributes(
    html: Bytes, at: int, size: int, known: Table, out: Bytes, written: int
) -> tuple[int, int, int, bool]:
    """Return the place of the tag's `>`, the bytes written, the attributes' flags, and whether its type is maths."""
    kept, flags, is_maths = 0, 0, False
    while (at < size) & (html[at] != GREATER):
        start = at
        name, end = read_name(html, at)
        value, quote, at = end, SPACE, skip_spaces(html, end + (end == start), size)
        if (html[at] == EQUALS) & (end > start):
            end = value = at = skip_spaces(html, at + 1, size)
            if (html[at] == QUOTE) | (html[at] == APOSTROPHE):
                quote, value = html[at], at + 1
                end = find(html, value, size, quote)
                at = end + 1
            else:
                while (html[at] > SPACE) & (html[at] != GREATER):
                    end = at = at + 1
        meaning = known[name % SLOTS, 1] * (known[name % SLOTS, 0] == name)
        if (meaning & KEPT != 0) & (kept < MAX_ATTRIBUTES):
            # A link's address matters only by its first character.
            longest = value + (1 if meaning & LINK else MAX_VALUE_BYTES)
            out[written] = SPACE
            written = copy(html, start, end if end < longest else longest, out, written + 1)
            out[written] = quote
            written, kept, flags = written + 1, kept + 1, flags | (meaning & LINK)
            is_maths |= (name == TYPE) & (html[value] == ord("m")) & (html[value + 1] == ord("a"))
    return at, written, flags, is_maths


@inner
def end_of_comment(html: Bytes, at: int, size: int) -> int:
    """Doctypes and other declarations end at the first `>`."""
    is_comment = (html[at + 1] == BANG) & (html[at + 2] == DASH) & (html[at + 3] == DASH)
    at = find(html, at, size, GREATER)
    while is_comment & (at < size) & ((html[at - 2] != DASH) | ((html[at - 1] != DASH) & (html[at - 1] != BANG))):
        at = find(html, at + 1, size, GREATER)
    return at + 1


@compiled()
def copy_page(html: Bytes, size: int, known: Table, out: Bytes, tags: Table) -> tuple[int, int]:
    # A literal 0 would have each function that it reaches compiled twice.
    zero: Any = np.int64(0)
    at = written = count = verbatim = foreign = previous = zero
    while (at < size) & (count < len(tags)):
        text, at = at, find(html, at, size, LESS)
        closing = np.int64(html[at + 1] == SLASH)
        initial = html[at + 1 + closing] | 32
        if (initial < ord("a")) | (initial > ord("z")):
            written = copy(html, text, at, out, written)
            # Once there is text, a line break after a comment parts two words, and is no indentation.
            previous *= skip_spaces(html, text, at) == at
            if (closing == 1) | (html[at + 1] == BANG) | (html[at + 1] == QUERY):
                at = end_of_comment(html, at, size)
            elif at < size:
                # As an entity, it cannot join what follows a comment to make a tag.
                at, written = at + 1, copy(LESS_ENTITY, zero, zero + len(LESS_ENTITY), out, written)
                previous = zero
            continue
        name, name_end = read_name(html, at + 1 + closing)
        is_known = known[name % SLOTS, 0] == name
        flags, family = known[name % SLOTS, 1] * is_known, known[name % SLOTS, 2] if is_known else name
        is_indentation = (html[text] < SPACE) & ((flags | previous) & BLOCK != 0) & (verbatim <= 0)
        if not is_indentation or skip_spaces(html, text, at) < at:
            written = copy(html, text, at, out, written)
        start, written = written, copy(html, at, name_end, out, written)
        at, written, attribute_flags, is_maths = copy_attributes(html, name_end, size, known, out, written)
        form = END_TAG if closing else SELF_CLOSING * (html[at - 1] == SLASH)
        # XHTML means an empty <script/>, where an HTML parser would take the rest of the page for its text.
        if (at >= size) | ((flags & RAW != 0) & (form == SELF_CLOSING)):
            at, written = at + 1, start
            continue
        out[written], out[written + 1] = SLASH if form == SELF_CLOSING else SPACE, GREATER
        at, written, previous = at + 1, written + 2, flags
        row = tags[count]
        row[NAME], row[FAMILY], row[FLAGS], row[FORM] = name, family, flags | attribute_flags, form
        row[FROM], row[TO], count = start, written, count + 1
        verbatim += (flags & VERBATIM != 0) * ((form == START_TAG) - closing * (verbatim > 0))
        foreign += (flags & FOREIGN != 0) * ((form == START_TAG) - closing * (foreign > 0))
        if (flags & RAW != 0) & (closing == 0):
            text, at = at, end_of_raw_text(html, at, size, name)
            # In SVG the text of a script would be parsed as tags, which nothing has counted.
            if is_maths & (foreign == 0):
                written = copy(html, text, at, out, written)
    return written, count
