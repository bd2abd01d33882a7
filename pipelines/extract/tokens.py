"""Hashed tokens and character counts of many ranges of a page's bytes at once, in any script."""

import unicodedata
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..kernels import compiled

Array = NDArray[Any]
BUCKETS = 2**20
SPACE, LOWER, UPPER, WIDE, DIGIT, COMMA, STOP, COLON, SYMBOL, QUOTE, NEWLINE = range(11)
CLASSES = 11
PUNCTUATION = {COMMA: ",;，、；،؛", STOP: ".!?。！？؟।۔።։", COLON: ":：", QUOTE: "\"'”“’»«)」", NEWLINE: "\n"}
CATEGORIES = {"Lu": UPPER, "Nd": DIGIT, "Zs": SPACE, "Cf": SPACE, "Cc": SPACE} | dict.fromkeys(
    ("Ll", "Lo", "Lm", "Mn", "Mc"), LOWER
)
LAST_POINT = 0xFFFF
HEADING_STEM = ord("<") * 1000003 + ord("h")


class Tokens(NamedTuple):
    buckets: Array
    bags: Array
    """What each token belongs to."""


class Scan(NamedTuple):
    tokens: Tokens
    counts: Array
    """Each bag's characters by class, where a run of spaces counts once."""
    endings: Array
    """The class of each bag's last character that is no space."""
    digests: Array
    """Equal for bags of equal text."""
    ink: Array
    """Each range's characters other than spaces."""


@cache
def character_classes(in_tags: bool) -> Array:
    """In tags only words count, and `<` is a letter, so that a tag's name is not taken for a class."""
    if in_tags:
        classes = np.where(np.isin(character_classes(False), (LOWER, UPPER, DIGIT)), character_classes(False), SPACE)
        classes[ord("<")] = LOWER
        return classes.astype(np.uint8)
    classes = np.full(LAST_POINT + 1, WIDE, np.uint8)
    for narrow in (range(0x3040), range(0xD7B0, 0xF900), range(0xFB00, LAST_POINT + 1)):
        classes[narrow.start : narrow.stop] = [CATEGORIES.get(unicodedata.category(chr(c)), SYMBOL) for c in narrow]
    for kind, characters in PUNCTUATION.items():
        classes[[ord(character) for character in characters]] = kind
    return classes


def scan(html: bytes, starts: Array, ends: Array, bags: Array, most: int, in_tags: bool = False) -> Scan:
    """Keep the first `most` tokens of each bag: its words, split at changes of case, its numbers and its symbols.

    `bags` gives each range's bag, and does not decrease.
    """
    count = int(bags[-1]) + 1 if len(bags) else 0
    tokens, ink = np.empty((2, most * count + 1), np.int64), np.zeros(len(starts), np.int64)
    facts = np.zeros((count, CLASSES + 2), np.int64)
    data = np.frombuffer(html, np.uint8)
    used = scan_ranges(data, starts, ends, bags, character_classes(in_tags), most, in_tags, tokens, facts, ink)
    return Scan(Tokens(tokens[0, :used], tokens[1, :used]), facts[:, :CLASSES], facts[:, -2], facts[:, -1], ink)


def tag_buckets(words: str) -> Array:
    """The buckets that these words get in a tag."""
    return scan(words.encode(), np.array([0]), np.array([len(words)]), np.array([0]), len(words), True).tokens.buckets


@compiled()
def scan_ranges(
    html: Array,
    starts: Array,
    ends: Array,
    bags: Array,
    classes: Array,
    most: int,
    in_tags: bool,
    tokens: Array,
    facts: Array,
    ink: Array,
) -> int:
    used = limit = word = previous = 0
    for part in range(len(starts)):
        bag, at, end = bags[part], starts[part], ends[part]
        if part == 0 or bag != bags[part - 1]:
            limit, word, previous = used + most, 0, SPACE
        row = facts[bag]
        while (at < end) & ((used < limit) | (not in_tags)):
            point: Any = np.int64(html[np.uint64(at)])
            at += 1
            if point >= 0xC0:
                point &= 0x1F if point < 0xF0 else 0x07
                while at < end and html[at] & 0xC0 == 0x80:
                    point, at = (point << 6 | html[at] & 0x3F) & 0x1FFFFF, at + 1
            elif point == ord("&"):
                # An entity counts as a space, a quote or a letter, by its look.
                stop = at
                while (stop < end - 1) & (stop < at + 8) and html[stop] > ord(" ") and html[stop] != ord(";"):
                    stop += 1
                if stop > at + 1 and html[stop] == ord(";"):
                    is_space = (html[stop - 1] == ord("p")) & (html[stop - 2] == ord("s"))
                    is_space |= (html[stop - 3] == ord("1")) & (html[stop - 2] == ord("6")) & (stop == at + 4)
                    is_quote = (html[at] == ord("#")) & (html[at + 1] < ord("9")) & (stop < at + 6)
                    is_quote |= (html[stop - 2] == ord("u")) | (html[at] == ord("q"))
                    point, at = 32 if is_space else 39 if is_quote else 97, stop + 1
            kind: Any = np.int64(classes[np.uint64(point if point < LAST_POINT else LAST_POINT)])
            blank = (kind == SPACE) | (kind == NEWLINE)
            if not in_tags:
                row[np.uint64(kind)] += (kind != SPACE) | (previous != SPACE)
                if not blank:
                    ink[part] += 1
                    row[CLASSES], row[CLASSES + 1] = kind, row[CLASSES + 1] * 131 + point
            # The digit of <h1> is part of its name.
            letter = (kind == LOWER) | (kind == UPPER) | ((kind == DIGIT) & (word == HEADING_STEM))
            if letter & (word != 0) & ((kind != UPPER) | (previous != LOWER) | (word == ord("<"))):
                word = (word * 1000003 + (point | 32)) & 0xFFFFFFFFFF
                tokens[0, used - 1] = (word ^ (word >> 20)) & (BUCKETS - 1)
            elif (used < limit) & (letter | ((not blank) & (not in_tags) & ((kind != DIGIT) | (previous != DIGIT)))):
                word = (point | 32) * letter
                tokens[0, used] = (word if letter else ord("0") if kind == DIGIT else point) & (BUCKETS - 1)
                tokens[1, used], used = bag, used + 1
            else:
                word = 0
            previous = SPACE if blank else kind
    return used
