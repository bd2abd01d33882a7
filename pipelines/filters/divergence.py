"""How far a document's words are from those of its group, beyond what its length alone explains."""

import math
from functools import cache, cached_property

import numpy as np

BUCKETS = 1 << 16
MIN_WORDS, MIN_DOCUMENTS = 100_000, 100
LENGTHS = np.geomspace(1, 1 << 24, 25)


def buckets(words: np.ndarray) -> np.ndarray:
    return (words >> np.uint64(48)).astype(np.int64)


@cache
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

    def excess(self, texts: np.ndarray, words: np.ndarray, count: int) -> np.ndarray:
        """The KL divergence in nats of each of `count` texts, less that expected. `texts` gives each word's text."""
        pairs, repeats = np.unique(texts * BUCKETS + buckets(words), return_counts=True)
        owner, lengths = pairs // BUCKETS, np.maximum(1, np.bincount(texts, minlength=count))
        shares = repeats / lengths[owner]
        divergence = np.bincount(owner, shares * (np.log(shares) - self.log_shares[pairs % BUCKETS]), count)
        return divergence - np.interp(np.log(lengths), np.log(LENGTHS), self.by_chance)
