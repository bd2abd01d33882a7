"""The one segmenter. It cuts a batch of texts into lines and words, and hashes both.

A word is a run of letters, marks and digits, with its case folded. In scripts written without spaces, each
character is a word.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from .scanning import scan, tables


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


def segment(texts: pa.Array | pa.ChunkedArray, symbols: bool = False) -> Segments:
    """With `symbols`, each also stands among the words, as its code point and with the kind SYMBOL."""
    data, offsets = buffers(texts)
    most, lines = len(data) // (1 if symbols else 2) + len(offsets) + 1, np.count_nonzero(data == 10) + len(offsets) - 1
    words = [np.empty(most, kind) for kind in (np.uint64, np.uint8, np.uint16)]
    others = [np.empty(lines, np.uint64), *(np.zeros(n, np.int64) for n in (lines + 1, lines, lines, len(offsets)))]
    count = scan(data, offsets, *tables(), symbols, *words, *others)
    return Segments(*(array[:count] for array in words), *others, offsets)
