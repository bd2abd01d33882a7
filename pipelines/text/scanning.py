"""The compiled loop of the segmenter."""

import unicodedata
from functools import cache
from typing import Any

import numpy as np
from numba import njit, types
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from ..arrays import kernel
from ..engine.worker import loading

SPACE, SYMBOL, DIGIT, LETTER, UNSPACED = range(5)
# A word's shape is these flags, below its number of characters. A word is JOINED if no space comes before it.
JOINED, OPENS_CAPITAL, ENDS_CAPITAL, SIZE_UNIT, MAX_SHAPE = 1, 2, 4, 8, 0xFFF8
TABLE_SIZE = 0x20000
# Thai and Lao, Myanmar, Khmer, kana, Han, and half-width kana.
UNSPACED_RANGES = [
    (0x0E00, 0x0F00), (0x1000, 0x10A0), (0x1780, 0x1800), (0x3040, 0x3100), (0x3400, 0xA000), (0xF900, 0xFB00),
    (0xFF66, 0xFFA0),
]  # fmt: skip
SEED, PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x9E3779B97F4A7C15)
ONES, TOPS = np.uint64(0x0101010101010101), np.uint64(0x8080808080808080)


@cache
@loading()
def tables() -> tuple[np.ndarray, np.ndarray]:
    """Each code point's class, and its lower case."""
    characters = "".join(map(chr, range(TABLE_SIZE)))
    by_category = {"L": LETTER, "M": LETTER, "N": DIGIT, "Z": SPACE}
    classes = np.array([by_category.get(name[0], SYMBOL) for name in map(unicodedata.category, characters)], np.uint8)
    classes[[9, 10, 11, 12, 13, 0x85, 0x200B, 0xFEFF]] = SPACE
    for start, end in UNSPACED_RANGES:
        classes[start:end][classes[start:end] == LETTER] = UNSPACED
    lower = np.arange(TABLE_SIZE, dtype=np.uint32)
    for capital in filter(str.isupper, characters):
        lower[ord(capital)] = ord(capital.lower()[0])
    return classes, lower


@njit(inline="always")
def absorb(state: np.uint64, value: np.uint64) -> np.uint64:
    state = (state ^ value) * PRIME
    return state ^ (state >> np.uint64(29))


@njit(inline="always")
def look_up(code: int, classes: np.ndarray, lower: np.ndarray) -> tuple[int, np.uint64]:
    if code < TABLE_SIZE:
        return int(classes[np.uint64(code)]), np.uint64(lower[np.uint64(code)])
    return UNSPACED if code < 0x40000 else SYMBOL, np.uint64(code)


@njit(inline="always")
def decode(data: np.ndarray, at: int, end: int) -> tuple[int, int]:
    """The code point at a byte of valid UTF-8, and the byte after it. A text ends as a line does."""
    if at >= end:
        return 10, at + 1
    code = np.int64(data[np.uint64(at)])
    if code < 0x80:
        return int(code), at + 1
    size = 2 if code < 0xE0 else 3 if code < 0xF0 else 4
    code &= 0x7F >> size
    for offset in range(1, size):
        code = code << 6 | np.int64(data[at + offset]) & 0x3F
    return int(code), at + size


@intrinsic
def eight_bytes(_: Any, data: Any, at: Any) -> Any:
    """As one little-endian number."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        wide = context.get_value_type(types.uint64).as_pointer()
        return builder.load(builder.bitcast(builder.gep(start, [arguments[1]]), wide), align=1)

    return types.uint64(data, types.int64), build


@njit(inline="always")
def between(lanes: np.uint64, least: int, most: int) -> np.uint64:
    """The top bit of each byte that lies in a range. No byte may have its own set."""
    return (lanes + ONES * np.uint64(0x80 - least)) & ~(lanes + ONES * np.uint64(0x7F - most)) & TOPS


@njit(inline="always")
def short_word(data: np.ndarray, at: int, end: int) -> tuple[np.uint64, int, int, int]:
    """What `any_word` gives for one of under eight ASCII characters, with no branch on each. Else it ends at `at`."""
    if at + 8 > end:
        return SEED, SPACE, 0, at
    lanes = eight_bytes(data, at)
    folded = lanes & ~TOPS | ONES * np.uint64(0x20)
    letters = between(folded, 0x61, 0x7A)
    ends = ~(letters | between(lanes & ~TOPS, 0x30, 0x39)) & TOPS | lanes & TOPS
    stop = ends & (np.uint64(0) - ends)
    if not stop or stop & lanes:
        return SEED, SPACE, 0, at
    own, size = (stop >> np.uint64(7)) - np.uint64(1), np.int64(trailing_zeros(stop)) >> 3
    capitals = letters & ~(lanes << np.uint64(2))
    shape = OPENS_CAPITAL * (capitals & np.uint64(0x80) != 0) | ENDS_CAPITAL * (capitals & stop >> np.uint64(8) != 0)
    return absorb(SEED, folded & own), DIGIT + (letters & own != 0), size * SIZE_UNIT | shape, at + size


@njit(inline="always")
def any_word(
    data: np.ndarray, at: int, end: int, classes: np.ndarray, lower: np.ndarray
) -> tuple[np.uint64, int, int, int]:
    """The hash, kind, shape and end of the run of letters and digits at a byte."""
    word, lanes, filled, kind, shape = SEED, np.uint64(0), 0, DIGIT, 0
    while True:
        code, after = decode(data, at, end)
        found, folded = look_up(code, classes, lower)
        if found not in (DIGIT, LETTER):
            return absorb(word, lanes), kind, shape, at
        if filled == 64 or folded >= 0x80:
            word, lanes, filled = absorb(word, lanes), np.uint64(0), 0
        # ASCII characters are hashed eight at a time. Any other stands alone, with a mark that they never have.
        lanes |= folded << np.uint64(filled) if folded < 0x80 else folded << np.uint64(8) | np.uint64(0x80)
        filled = filled + 8 if folded < 0x80 else 64
        capital = folded != code
        shape = (shape + SIZE_UNIT) & ~ENDS_CAPITAL | capital * (ENDS_CAPITAL | OPENS_CAPITAL * (shape == 0))
        kind, at = max(kind, found), after


@njit(inline="always")
def hash_bytes(data: np.ndarray, start: int, end: int) -> np.uint64:
    """0 if there are none."""
    if start >= end:
        return np.uint64(0)
    state, whole = SEED + np.uint64(end - start), end - (end - start) % 8
    for at in range(start, whole, 8):
        state = absorb(absorb(state, eight_bytes(data, at)), SEED)
    for at in range(whole, end):
        state = absorb(state, np.uint64(data[at]))
    return state


@kernel
def scan(
    data: np.ndarray,
    offsets: np.ndarray,
    classes: np.ndarray,
    lower: np.ndarray,
    symbols: bool,
    words: np.ndarray,
    kinds: np.ndarray,
    shapes: np.ndarray,
    line_hashes: np.ndarray,
    line_words: np.ndarray,
    line_starts: np.ndarray,
    line_sizes: np.ndarray,
    text_lines: np.ndarray,
) -> int:
    count = line_count = 0
    for text in range(len(offsets) - 1):
        at, end = offsets[text], offsets[text + 1]
        while at <= end:
            line_starts[line_count] = at
            first, last, size, joined = end, 0, 0, 0
            while True:
                word, kind, shape, after = short_word(data, at, end)
                if after == at:
                    code, after = decode(data, at, end)
                    kind, word = look_up(code, classes, lower)
                    if code == 10:
                        break
                    if kind == SPACE:
                        at, size, joined = after, size + 1, 0
                        continue
                    if kind in (DIGIT, LETTER):
                        word, kind, shape, after = any_word(data, at, end, classes, lower)
                    else:
                        word, shape = np.uint64(code) if kind == SYMBOL else absorb(SEED, word), SIZE_UNIT
                words[count], kinds[count], shapes[count] = word, kind, min(shape, MAX_SHAPE) | joined
                count += symbols or kind != SYMBOL
                spaced = after < end and data[np.uint64(after)] == 32
                first, last, size = min(first, at), after, size + shape // SIZE_UNIT + spaced
                at, joined = after + spaced, JOINED * (not spaced)
            # A line's hash leaves out the space around it.
            line_hashes[line_count], line_sizes[line_count] = hash_bytes(data, first, last), size
            line_count, at = line_count + 1, after
            line_words[line_count] = count
        text_lines[text + 1] = line_count
    return count
