"""Samples and top shares of a corpus, which depend on neither its order nor its shards."""

import math
from collections.abc import Iterable

import numpy as np
import xxhash

SAMPLE = 200_000
"""Up to so many documents are ranked exactly. More are ranked by a sample, to about a tenth of a point."""
NONE_PASS = 2**64 - 1


def lots(names: Iterable[str]) -> np.ndarray:
    """A fixed number in [0, 1) for each name."""
    return np.array([xxhash.xxh3_64_intdigest(name.encode()) >> 11 for name in names], np.float64) / (1 << 53)


def rank_keys(scores: np.ndarray, lots: np.ndarray) -> np.ndarray:
    """Integers in the order of the scores. Classifiers saturate, so there are many ties, which the lots break."""
    bits = scores.astype(np.float32).view(np.uint32)
    rising = np.where(bits >> 31, ~bits, bits | np.uint32(1 << 31)).astype(np.uint64)
    return rising << np.uint64(32) | (lots * (1 << 53)).astype(np.uint64) & np.uint64(0x7FFF_FFFF)


def drawn(lots: np.ndarray, population: int) -> np.ndarray:
    return lots < SAMPLE / max(1, population)


def cutoff(keys: np.ndarray, top: float) -> int:
    """The lowest key of the top share, which is rounded up, so that a language with three documents keeps one."""
    count = math.ceil(round(top * len(keys), 6))
    return 0 if top >= 1 else int(np.partition(keys, -count)[-count]) if count else NONE_PASS
