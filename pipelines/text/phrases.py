"""Find lists of words and phrases in segmented text, whatever their case and punctuation."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numba import njit

from ..kernels import kernel
from .segment import SEED, absorb, segment

# An entry has a bit for each list that has a phrase ending there, and this one if a phrase goes on.
CONTINUES = np.uint64(1 << 63)


@njit(inline="always")
def slot_of(keys: np.ndarray, key: np.uint64) -> np.uint64:
    """Where a key is in an open table whose size is a power of two, or would go."""
    mask = np.uint64(len(keys) - 1)
    slot = (key >> np.uint64(7)) & mask
    while keys[slot] and keys[slot] != key:
        slot = (slot + np.uint64(1)) & mask
    return slot


@kernel
def enter(words: np.ndarray, bounds: np.ndarray, bits: np.ndarray, keys: np.ndarray, entries: np.ndarray) -> None:
    for phrase in range(len(bits)):
        key = SEED
        for at in range(bounds[phrase], bounds[phrase + 1]):
            key = absorb(key, words[at])
            slot = slot_of(keys, key)
            keys[slot] = key
            entries[slot] |= bits[phrase] if at + 1 == bounds[phrase + 1] else CONTINUES


@kernel
def search(
    words: np.ndarray, bounds: np.ndarray, keys: np.ndarray, entries: np.ndarray, lists: np.ndarray, counts: np.ndarray
) -> None:
    for line in range(len(lists)):
        met, count = np.uint64(0), np.uint64(0)
        for start in range(bounds[line], bounds[line + 1]):
            key = absorb(SEED, words[start])
            entry, at = entries[slot_of(keys, key)], start + 1
            found = entry
            while entry & CONTINUES and at < bounds[line + 1]:
                key = absorb(key, words[at])
                entry, at = entries[slot_of(keys, key)], at + 1
                found |= entry
            met, count = met | found, count + (found & np.uint64(1))
        lists[line], counts[line] = met & ~CONTINUES, count


class Phrases:
    def __init__(self, lists: Sequence[Sequence[str]]) -> None:
        """At most 63 lists."""
        found = segment(pa.array([phrase for own in lists for phrase in own], pa.string()))
        bits = np.repeat(np.uint64(1) << np.arange(len(lists), dtype=np.uint64), list(map(len, lists)))
        # Mostly empty, so that the usual word is turned away at the first slot.
        self.keys = np.zeros(1 << max(12, (4 * len(found.words)).bit_length()), np.uint64)
        self.entries = np.zeros_like(self.keys)
        enter(found.words, found.text_words, bits, self.keys, self.entries)

    def find(self, words: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each run of words, a bit for each list that it has a phrase of, and how many it has of the first."""
        lists, counts = np.zeros(len(bounds) - 1, np.uint64), np.zeros(len(bounds) - 1, np.int64)
        search(words, bounds, self.keys, self.entries, lists, counts)
        return lists, counts
