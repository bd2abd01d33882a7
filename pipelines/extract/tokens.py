"""Hashed tokens and character counts of many strings at once, in any script."""

import unicodedata
from functools import cache
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

BUCKETS = 2**20
SPACE, LOWER, UPPER, WIDE, DIGIT, COMMA, STOP, COLON, SYMBOL = range(9)
CLASSES = 9
LAST_CODE_POINT = 0xFFFF


class Tokens(NamedTuple):
    buckets: NDArray[np.int64]
    ends: NDArray[np.int64]
    """Where each string's tokens end."""
    counts: NDArray[np.int64]
    """Each string's characters, by class."""


@cache
def character_classes() -> NDArray[np.uint8]:
    categories = {
        "Ll": LOWER,
        "Lu": UPPER,
        "Lo": LOWER,
        "Lm": LOWER,
        "Mn": LOWER,
        "Mc": LOWER,
        "Nd": DIGIT,
        "Zs": SPACE,
    }
    classes = np.full(LAST_CODE_POINT + 1, WIDE, np.uint8)
    for narrow in (range(0x3040), range(0xD7B0, 0xF900), range(0xFB00, LAST_CODE_POINT + 1)):
        classes[narrow.start : narrow.stop] = [categories.get(unicodedata.category(chr(c)), SYMBOL) for c in narrow]
    classes[:32] = SPACE
    for kind, characters in {COMMA: ",;，、；،؛", STOP: ".!?。！？؟।۔።։", COLON: ":："}.items():
        classes[[ord(character) for character in characters]] = kind
    return classes


def tokenize(strings: list[str], most: int, symbols: bool) -> Tokens:
    """Keep up to `most` tokens of each string: its words, split at changes of case, and its symbols if asked."""
    points = np.frombuffer("".join(strings).encode("utf-32-le", "replace"), np.uint32)
    lengths = np.array(list(map(len, strings)), np.int64)
    buckets = np.empty(min(len(points), most * len(strings)), np.int64)
    ends, counts = np.empty(len(strings), np.int64), np.zeros((len(strings), CLASSES), np.int64)
    used = scan(points, lengths, character_classes(), most, symbols, buckets, ends, counts)
    return Tokens(buckets[:used], ends, counts)


@njit(cache=True)
def scan(
    points: NDArray[np.uint32],
    lengths: NDArray[np.int64],
    classes: NDArray[np.uint8],
    most: int,
    symbols: bool,
    buckets: NDArray[np.int64],
    ends: NDArray[np.int64],
    counts: NDArray[np.int64],
) -> int:
    at = used = 0
    for string in range(len(lengths)):
        limit, previous, word = used + most, SPACE, 0
        for _ in range(lengths[string]):
            point = np.int64(points[at])
            kind = np.int64(classes[point if point < LAST_CODE_POINT else LAST_CODE_POINT])
            at += 1
            counts[string, kind] += 1
            if used == limit:
                continue
            # The digit after a lone "h" is part of the word, so that headings keep their level.
            letter = kind in (LOWER, UPPER) or (kind == DIGIT and word == 120 * 1000003 + 104)
            if letter and word != 0 and not (kind == UPPER and previous == LOWER):
                word = (word * 1000003 + (point | 32)) & 0xFFFFFFFFFF
                buckets[used - 1] = (word ^ (word >> 20)) % BUCKETS
            elif letter or (symbols and kind != SPACE and not kind == previous == DIGIT):
                word = point | 32 if letter else 0
                buckets[used] = word if letter else 48 if kind == DIGIT else point % BUCKETS
                used += 1
            else:
                word = 0
            previous = kind
        ends[string] = used
    return used
