"""Duplicated n-gram coverage: how much of a run of words repeats what came earlier in it."""

import numpy as np
from numba import njit

from ..text.segment import SEED, UNSPACED, absorb

# An n-gram of characters is three times as long, to span about as much meaning as one of words.
UNSPACED_FACTOR = 3


@njit(cache=True, nogil=True)
def cover(words: np.ndarray, bounds: np.ndarray, sizes: np.ndarray, seen: np.ndarray, covered: np.ndarray) -> None:
    for run in range(len(sizes)):
        first, size, slots = bounds[run], sizes[run], 4
        while slots < 2 * (bounds[run + 1] - first):
            slots *= 2
        seen[:slots] = 0
        reached = first
        for start in range(first, bounds[run + 1] - size + 1):
            gram = SEED
            for index in range(start, start + size):
                gram = absorb(gram, words[index])
            slot = np.int64(gram >> np.uint64(1)) & (slots - 1)
            while seen[slot] and seen[slot] != gram:
                slot = (slot + 1) & (slots - 1)
            if seen[slot]:
                covered[run] += start + size - max(start, reached)
                reached = start + size
            seen[slot] = gram


def run_sums(flags: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """How many flags are set in each run."""
    return np.diff(np.searchsorted(np.flatnonzero(flags), bounds))


def coverage(words: np.ndarray, kinds: np.ndarray, bounds: np.ndarray, size: int) -> np.ndarray:
    """For each run of words, the share that lies in an n-gram which the run has had before."""
    lengths = np.diff(bounds)
    sizes = np.where(2 * run_sums(kinds == UNSPACED, bounds) > lengths, UNSPACED_FACTOR * size, size)
    covered = np.zeros(len(lengths), np.int64)
    cover(words, bounds, sizes, np.empty(4 * lengths.max(initial=1), np.uint64), covered)
    return covered / np.maximum(1, lengths)
