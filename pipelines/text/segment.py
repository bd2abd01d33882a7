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

SPACE, SYMBOL, DIGIT, LETTER, UNSPACED = range(5)
TABLE_SIZE = 0x20000
# Thai and Lao, Myanmar, Khmer, kana, Han, and half-width kana.
UNSPACED_RANGES = [
    (0x0E00, 0x0F00), (0x1000, 0x10A0), (0x1780, 0x1800), (0x3040, 0x3100), (0x3400, 0xA000), (0xF900, 0xFB00),
    (0xFF66, 0xFFA0),
]  # fmt: skip
SEED, PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x9E3779B97F4A7C15)


@cache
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
def decode(data: np.ndarray, at: int) -> tuple[int, int]:
    """The code point at a byte of valid UTF-8, and the byte after it."""
    code = np.int64(data[at])
    if code < 0x80:
        return int(code), at + 1
    size = 2 if code < 0xE0 else 3 if code < 0xF0 else 4
    code &= 0x7F >> size
    for offset in range(1, size):
        code = code << 6 | np.int64(data[at + offset]) & 0x3F
    return int(code), at + size


@njit(cache=True, nogil=True)
def scan(
    data: np.ndarray,
    offsets: np.ndarray,
    classes: np.ndarray,
    lower: np.ndarray,
    words: np.ndarray,
    kinds: np.ndarray,
    line_hashes: np.ndarray,
    line_words: np.ndarray,
    line_starts: np.ndarray,
    text_lines: np.ndarray,
) -> int:
    word_count = line_count = 0
    for text in range(len(offsets) - 1):
        at, end = offsets[text], offsets[text + 1]
        while at <= end:
            line_starts[line_count] = at
            word, kind, running, line = SEED, SPACE, SEED, np.uint64(0)
            while True:
                code, at = decode(data, at) if at < end else (10, at + 1)
                found = int(classes[code]) if code < TABLE_SIZE else UNSPACED if code < 0x40000 else SYMBOL
                if kind != SPACE and (kind == UNSPACED or found < DIGIT or found == UNSPACED):
                    words[word_count], kinds[word_count] = word, kind
                    word, kind, word_count = SEED, SPACE, word_count + 1
                if code == 10:
                    break
                if found >= DIGIT:
                    word = absorb(word, np.uint64(lower[code]) if code < TABLE_SIZE else np.uint64(code))
                    kind = max(kind, found)
                # A line's hash leaves out the space around it.
                if line or found != SPACE:
                    running = absorb(running, np.uint64(code))
                    line = running if found != SPACE else line
            line_hashes[line_count] = line
            line_count += 1
            line_words[line_count] = word_count
        text_lines[text + 1] = line_count
    return word_count


def owners(bounds: np.ndarray) -> np.ndarray:
    """For each item, the number of the range that holds it."""
    return np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))


def buffers(texts: pa.Array | pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray]:
    """The texts' bytes, and where each begins."""
    texts = (texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts).cast(pa.large_string())
    _, offsets, data = texts.buffers()
    bounds = np.frombuffer(offsets, np.int64)[texts.offset : texts.offset + len(texts) + 1]
    # One type for every call, or Numba compiles the kernel twice.
    raw = np.frombuffer(data or b"", np.uint8)[bounds[0] : bounds[-1]]
    raw.flags.writeable = False
    return raw, bounds - bounds[0]


@dataclass
class Segments:
    words: np.ndarray
    """Hashes."""
    kinds: np.ndarray
    """DIGIT for a word with no letter, and otherwise LETTER or UNSPACED."""
    line_hashes: np.ndarray
    """0 for a blank line."""
    line_words: np.ndarray
    """Line i has the words from `line_words[i]` up to `line_words[i + 1]`."""
    line_starts: np.ndarray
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

    def spared(self, spans: pa.ChunkedArray) -> np.ndarray:
        """A mask of the lines that touch code, a formula or a table."""
        texts, starts, ends, _ = flat_spans(spans)
        change = np.zeros(len(self.line_hashes) + 1, np.int64)
        for bytes_in, side, sign in ((starts, -1, 1), (ends - 1, 0, -1)):
            np.add.at(
                change, np.searchsorted(self.line_starts, self.text_starts[texts] + bytes_in, "right") + side, sign
            )
        return np.cumsum(change[:-1]) > 0


def flat_spans(spans: pa.ChunkedArray) -> tuple[np.ndarray, ...]:
    """The text, start, end and kind of every span."""
    lists = spans.combine_chunks()
    texts = np.repeat(np.arange(len(lists)), lists.value_lengths())
    return texts, *(field.to_numpy().astype(np.int64) for field in lists.flatten().flatten())


def segment(texts: pa.Array | pa.ChunkedArray) -> Segments:
    data, offsets = buffers(texts)
    most, lines = len(data) // 2 + len(offsets), np.count_nonzero(data == 10) + len(offsets) - 1
    words, kinds, hashes = np.empty(most, np.uint64), np.empty(most, np.uint8), np.empty(lines, np.uint64)
    line_words, starts, text_lines = (np.zeros(size, np.int64) for size in (lines + 1, lines, len(offsets)))
    count = scan(data, offsets, *tables(), words, kinds, hashes, line_words, starts, text_lines)
    return Segments(words[:count], kinds[:count], hashes, line_words, starts, text_lines, offsets)
