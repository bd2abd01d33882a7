"""What the heuristics know of a document. All is measured on the lines that are left, and on prose alone."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..shards import line_lists
from ..text.segment import DIGIT, UNSPACED, Segments, segment
from .repetition import coverage, run_sums

LINE_GRAM, TEXT_GRAM = 5, 10
MEASURES = pa.schema({
    "removed_lines": pa.list_(pa.int32()),
    "words": pa.float32(),
    "prose_words": pa.int64(),
    "letter_words": pa.float32(),
    "repetition": pa.float32(),
    "dirty_words": pa.int64(),
})  # fmt: skip


class Words(NamedTuple):
    hashes: np.ndarray
    kinds: np.ndarray
    bounds: np.ndarray
    """Where each text's words begin."""


def words_on(found: Segments, lines: np.ndarray) -> Words:
    sizes = np.diff(found.line_words)
    chosen = np.repeat(lines, sizes)
    bounds = np.concatenate([[0], np.cumsum(sizes * lines)])[found.text_lines]
    return Words(found.words[chosen], found.kinds[chosen], bounds)


def prose_of(batch: pa.Table, removed: pa.ListArray, wanted: np.ndarray) -> Words:
    found = segment(batch["text"])
    return words_on(found, ~found.spared(batch["spans"]) & ~found.marked(removed) & wanted[found.line_texts])


def measure(batch: pa.Table, removed: pa.ListArray, max_line_repetition: float, dirty: np.ndarray) -> pa.Table:
    found = segment(batch["text"])
    spared = found.spared(batch["spans"])
    repetitive = coverage(found.words, found.kinds, found.line_words, LINE_GRAM) > max_line_repetition
    gone = found.marked(removed) | (repetitive & ~spared)
    left, prose = words_on(found, ~gone), words_on(found, ~gone & ~spared)
    columns = [
        line_lists(found.line_texts[gone], found.line_numbers[gone], len(batch)),
        np.diff(left.bounds) - run_sums(left.kinds == UNSPACED, left.bounds) / 3,
        np.diff(prose.bounds),
        1 - run_sums(prose.kinds == DIGIT, prose.bounds) / np.maximum(1, np.diff(prose.bounds)),
        coverage(*prose, TEXT_GRAM),
        run_sums(np.isin(prose.hashes, dirty), prose.bounds),
    ]
    return pa.table(columns, MEASURES.names).cast(MEASURES, safe=False)
