"""Each document's lot, and the samples and top shares drawn by it, which depend on neither order nor shards."""

import math
from collections.abc import Iterable

import numpy as np
import xxhash

SAMPLE = 200_000
"""Up to so many documents are ranked exactly. More are ranked by a sample, to about a tenth of a point."""
NONE_PASS = 2**64 - 1


def hashes(names: Iterable[str]) -> np.ndarray:
    return np.fromiter((xxhash.xxh3_64_intdigest(name.encode()) for name in names), np.uint64)


def as_lots(hashed: np.ndarray) -> np.ndarray:
    return (hashed >> np.uint64(11)) / (1 << 53)


def lots(names: Iterable[str]) -> np.ndarray:
    """A fixed number in [0, 1) for each name."""
    return as_lots(hashes(names))


def rank_keys(scores: np.ndarray, lots: np.ndarray) -> np.ndarray:
    """Integers in the order of the scores. Classifiers saturate, so there are many ties, which the lots break."""
    bits = scores.astype(np.float32).view(np.uint32)
    rising = np.where(bits >> 31, ~bits, bits | np.uint32(1 << 31)).astype(np.uint64)
    return rising << np.uint64(32) | (lots * (1 << 53)).astype(np.uint64) & np.uint64(0x7FFF_FFFF)


def drawn(lots: np.ndarray, population: int) -> np.ndarray:
    return lots < SAMPLE / max(1, population)


def cutoff(keys: np.ndarray, top: float) -> int:
    """The lowest key of the top share, which is rounded up, so that a language with three documents keeps one."""
    if top >= 1:
        return 0
    count = math.ceil(round(top * len(keys), 6))
    return int(np.partition(keys, -count)[-count]) if count else NONE_PASS
