"""The one segmenter. It cuts a batch of texts into lines and words, and hashes both.

A word is a run of letters, marks and digits, with its case folded. In scripts written without spaces, each
character is a word.
"""

import unicodedata
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import pyarrow as pa
from numba import njit

from ..arrays import buffers, flat_spans, owners
from ..engine.worker import loading
from ..kernels import kernel

SPACE, SYMBOL, DIGIT, LETTER, UNSPACED = range(5)
# A word's shape is these flags, below its number of characters. A word is JOINED if no space comes before it.
JOINED, OPENS_CAPITAL, ENDS_CAPITAL, SIZE_UNIT, MAX_SIZE = 1, 2, 4, 8, 8191
TABLE_SIZE = 0x20000
# Thai and Lao, Myanmar, Khmer, kana, Han, and half-width kana.
UNSPACED_RANGES = [
    (0x0E00, 0x0F00), (0x1000, 0x10A0), (0x1780, 0x1800), (0x3040, 0x3100), (0x3400, 0xA000), (0xF900, 0xFB00),
    (0xFF66, 0xFFA0),
]  # fmt: skip
SEED, PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x9E3779B97F4A7C15)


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
            running, line, size, joined = SEED, np.uint64(0), 0, 0
            code, at = decode(data, at, end)
            while code != 10:
                kind, folded = look_up(code, classes, lower)
                if kind == SPACE:
                    # A line's hash leaves out the space around it.
                    running, size, joined = absorb(running, np.uint64(code)) if line else SEED, size + 1, 0
                    code, at = decode(data, at, end)
                    continue
                word, running = absorb(SEED, folded), absorb(running, np.uint64(code))
                first, letters, capital = code, 1, folded != code
                shape = joined | OPENS_CAPITAL * capital
                code, at = decode(data, at, end)
                if kind in (DIGIT, LETTER):
                    while True:
                        found, folded = look_up(code, classes, lower)
                        if found not in (DIGIT, LETTER):
                            break
                        word, running = absorb(word, folded), absorb(running, np.uint64(code))
                        kind, letters, capital = max(kind, found), letters + 1, folded != code
                        code, at = decode(data, at, end)
                if symbols or kind != SYMBOL:
                    words[count], kinds[count] = np.uint64(first) if kind == SYMBOL else word, kind
                    shapes[count] = min(letters, MAX_SIZE) * SIZE_UNIT | shape | ENDS_CAPITAL * capital
                    count += 1
                line, size, joined = running, size + letters, JOINED
            line_hashes[line_count], line_sizes[line_count] = line, size
            line_count += 1
            line_words[line_count] = count
        text_lines[text + 1] = line_count
    return count


@dataclass
class Segments:
    words: np.ndarray
    """Hashes."""
    kinds: np.ndarray
    """DIGIT for a word with no letter, and otherwise LETTER or UNSPACED."""
    shapes: np.ndarray
    line_hashes: np.ndarray
    """0 for a blank line."""
    line_words: np.ndarray
    """Line i has the words from `line_words[i]` up to `line_words[i + 1]`."""
    line_starts: np.ndarray
    line_sizes: np.ndarray
    """In characters."""
    text_lines: np.ndarray
    text_starts: np.ndarray

    @cached_property
    def line_texts(self) -> np.ndarray:
        return owners(self.text_lines)

    @cached_property
    def line_numbers(self) -> np.ndarray:
        return np.arange(len(self.line_hashes)) - self.text_lines[self.line_texts]

    @property
    def text_words(self) -> np.ndarray:
        return self.line_words[self.text_lines]

    def marked(self, lines: pa.ListArray) -> np.ndarray:
        """A mask of all lines, from each text's list of line numbers."""
        mask = np.zeros(len(self.line_hashes), bool)
        mask[np.repeat(self.text_lines[:-1], lines.value_lengths()) + lines.flatten().to_numpy()] = True
        return mask

    def spared(self, spans: pa.ChunkedArray, kind: int | None = None) -> np.ndarray:
        """A mask of the lines that touch code, a formula or a table, or only one `kind` of them."""
        *ranges, kinds = flat_spans(spans)
        texts, starts, ends = (own[kinds == kind] if kind else own for own in ranges)
        first_lines = np.searchsorted(self.line_starts, self.text_starts[texts] + starts, "right") - 1
        end_lines = np.searchsorted(self.line_starts, self.text_starts[texts] + ends - 1, "right")
        change = np.zeros(len(self.line_hashes) + 1, np.int64)
        np.add.at(change, first_lines, 1)
        np.add.at(change, end_lines, -1)
        return np.cumsum(change[:-1]) > 0


def segment(texts: pa.Array | pa.ChunkedArray, symbols: bool = False) -> Segments:
    """With `symbols`, each also stands among the words, as its code point and with the kind SYMBOL."""
    data, offsets = buffers(texts)
    most = len(data) // (1 if symbols else 2) + len(offsets)
    lines = np.count_nonzero(data == 10) + len(offsets) - 1
    words, kinds, shapes = np.empty(most, np.uint64), np.empty(most, np.uint8), np.empty(most, np.uint16)
    line_hashes, line_words = np.empty(lines, np.uint64), np.zeros(lines + 1, np.int64)
    line_starts, line_sizes = np.zeros((2, lines), np.int64)
    by_line = line_hashes, line_words, line_starts, line_sizes, np.zeros(len(offsets), np.int64)
    count = scan(data, offsets, *tables(), symbols, words, kinds, shapes, *by_line)
    return Segments(words[:count], kinds[:count], shapes[:count], *by_line, offsets)
