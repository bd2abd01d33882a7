"""How far a document's words are from those of its group, beyond what its length alone explains."""

import math
from functools import cache, cached_property

import numpy as np

from ..arrays import fixed
from ..engine.worker import loading
from ..kernels import compiled

BUCKETS = 1 << 16
MIN_WORDS, MIN_DOCUMENTS = 100_000, 100
LENGTHS = np.geomspace(1, 1 << 24, 25)


@compiled(nogil=True)
def count_buckets(words: np.ndarray, bounds: np.ndarray, entries: np.ndarray, starts: np.ndarray) -> None:
    counts, total = np.zeros(BUCKETS, np.int32), 0
    for text in range(len(bounds) - 1):
        for word in words[bounds[text] : bounds[text + 1]]:
            bucket = word >> np.uint64(48)
            entries[total] = bucket
            total += counts[bucket] == 0
            counts[bucket] += 1
        for at in range(starts[text], total):
            bucket = entries[at]
            entries[at], counts[bucket] = bucket | min(counts[bucket], 0xFFFF) << 16, 0
        starts[text + 1] = total


def histograms(words: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An entry for each bucket that a text's words fall in, with the count in its upper half, and each text's first."""
    entries, starts = np.empty(len(words) + 1, np.uint32), np.zeros(len(bounds), np.int64)
    count_buckets(words, bounds, entries, starts)
    return entries[: starts[-1]], starts


@compiled(nogil=True)
def add_entries(entries: np.ndarray, bounds: np.ndarray, texts: np.ndarray, counts: np.ndarray) -> None:
    for text in texts:
        for entry in entries[bounds[text] : bounds[text + 1]]:
            counts[entry & 0xFFFF] += entry >> 16


def pooled(entries: np.ndarray, bounds: np.ndarray, texts: np.ndarray) -> np.ndarray:
    """The counts of some texts together. One place more than there are buckets counts the texts."""
    counts = np.zeros(BUCKETS + 1, np.int64)
    add_entries(fixed(entries), bounds, texts, counts)
    counts[BUCKETS] = len(texts)
    return counts


@compiled(nogil=True)
def diverge(
    entries: np.ndarray, bounds: np.ndarray, texts: np.ndarray, log_shares: np.ndarray, found: np.ndarray
) -> None:
    logs = np.log(np.maximum(1, np.arange(256)))
    for number, text in enumerate(texts):
        total, length = 0.0, 0
        for entry in entries[bounds[text] : bounds[text + 1]]:
            count = entry >> 16
            total += count * ((logs[count] if count < 256 else np.log(count)) - log_shares[entry & 0xFFFF])
            length += count
        found[0, number], found[1, number] = total / max(1, length), np.log(max(1, length))


@cache
@loading()
def poisson_table() -> tuple[np.ndarray, np.ndarray]:
    """Log λ, and E[X log(X / λ)] for a Poisson X of that mean. It tends to ½."""
    means, counts = np.geomspace(1e-12, 200, 600), np.arange(1, 400)
    log_factorials = np.array([math.lgamma(count + 1) for count in counts])
    chances = np.exp(counts * np.log(means[:, None]) - means[:, None] - log_factorials)
    return np.log(means), (chances * counts * np.log(counts / means[:, None])).sum(1)


class Reference:
    def __init__(self, counts: np.ndarray) -> None:
        self.log_shares = np.log((counts + 0.5) / (counts + 0.5).sum())

    @cached_property
    def by_chance(self) -> np.ndarray:
        """The expected divergence of so many words drawn from the reference itself, at each of `LENGTHS`."""
        shares, repeats = np.unique(self.log_shares, return_counts=True)
        return np.array([np.interp(shares + math.log(n), *poisson_table()) @ repeats / n for n in LENGTHS])

    def excess(self, entries: np.ndarray, bounds: np.ndarray, texts: np.ndarray) -> np.ndarray:
        """The KL divergence in nats of some texts, less that expected."""
        found = np.zeros((2, len(texts)))
        diverge(fixed(entries), bounds, texts, self.log_shares, found)
        return found[0] - found[1] - np.interp(found[1], np.log(LENGTHS), self.by_chance)
