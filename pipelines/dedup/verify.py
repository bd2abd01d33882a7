"""The walk that verifies candidates. A document is compared only with kept ones, so chains join nothing unlike."""

import numpy as np
from numba import njit

from ...core.recipe.corpus import MinHash
from ..arrays import fixed
from ..kernels import compiled
from .minhash import BINS, band_keys

# Pages of one template crowd a few of each other's buckets, and comparing them all would take quadratic time.
# A true copy shares other buckets too.
BUCKET_DEPTH = 64
# How far the sketch may fall below the threshold: four of its standard deviations.
SKETCH_MARGIN = 0.125
ANY_LANGUAGE = np.uint64(0)
FROZEN = np.uint64(1)


@njit(inline="always")
def sketched_similarity(one: np.ndarray, other: np.ndarray) -> float:
    same = filled = 0
    for place in range(BINS):
        filled += (one[place] | other[place]) != 0
        same += one[place] != 0 and one[place] == other[place]
    return same / filled


@compiled(nogil=True)
def walk(
    signed: np.ndarray,
    size: int,
    buckets: np.ndarray,
    bands: int,
    languages: np.ndarray,
    frozen: int,
    threshold: float,
    matches: np.ndarray,
    agreement: np.ndarray,
) -> None:
    """A document is entered in the first `bands` of its buckets, and looks in all."""
    latest, earlier = np.full(buckets.size, -1, np.int32), np.empty((len(signed), bands), np.int32)
    for document in range(len(signed)):
        best, own, language = int(np.ceil(threshold * size - 1e-9)) - 1, signed[document], languages[document]
        for band in range(buckets.shape[1] if document >= frozen else 0):
            other, depth = latest[buckets[document, band]], 0
            while other >= 0 and depth < BUCKET_DEPTH:
                agreed, theirs = 0, signed[other]
                for index in range(size):
                    agreed += own[index] == theirs[index]
                if agreed > best and (language == languages[other] or min(language, languages[other]) == ANY_LANGUAGE):
                    sketched = sketched_similarity(own[size:].view(np.uint8), theirs[size:].view(np.uint8))
                    if sketched >= threshold - SKETCH_MARGIN:
                        best, matches[document], agreement[document] = agreed, other, agreed / size
                other, depth = earlier[other, band % bands], depth + 1
        if matches[document] < 0:
            for band in range(bands):
                earlier[document, band] = latest[buckets[document, band]]
                latest[buckets[document, band]] = document


def verify(
    signed: np.ndarray, languages: np.ndarray, scopes: np.ndarray, config: MinHash
) -> tuple[np.ndarray, np.ndarray]:
    """For documents in order of priority, the kept one that each duplicates or -1, and their estimated similarity.

    Those whose scope is FROZEN come first. They are all kept, and match documents of any scope.
    """
    keys, frozen = band_keys(signed, config, scopes), int(np.count_nonzero(scopes == FROZEN))
    if frozen:
        keys = np.hstack([keys, band_keys(signed, config, np.full(len(signed), FROZEN))])
    buckets = np.unique(keys, return_inverse=True)[1].reshape(keys.shape)
    matches, agreement, size = np.full(len(signed), -1), np.zeros(len(signed), np.float32), config.bands * config.rows
    walk(fixed(signed), size, buckets, config.bands, fixed(languages), frozen, config.threshold, matches, agreement)
    return matches, agreement
