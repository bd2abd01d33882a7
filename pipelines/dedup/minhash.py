"""MinHash signatures, their bands, and the walk that verifies candidates."""

import numpy as np
from numba import njit

from ...core.recipe.corpus import MinHash
from ..text.segment import PRIME, SEED, Segments, absorb


def permutations(count: int) -> np.ndarray:
    import datasketch

    return np.ascontiguousarray(datasketch.MinHash(count, seed=1, scheme="affine32").permutations)


@njit(inline="always")
def shingle_hash(hashes: np.ndarray, start: int, end: int) -> np.uint32:
    state = SEED
    for index in range(start, end):
        state = absorb(state, hashes[index])
    return np.uint32(state >> np.uint64(32))


@njit(inline="always")
def lower_signature(signature: np.ndarray, shingle: np.uint32, factors: np.ndarray, terms: np.ndarray) -> None:
    """datasketch's `affine32`: MurmurHash3's finaliser, then a·h + b in 32 bits."""
    mixed = np.uint32(np.uint32(shingle ^ (shingle >> 16)) * np.uint32(0x85EBCA6B))
    mixed = np.uint32(np.uint32(mixed ^ (mixed >> 13)) * np.uint32(0xC2B2AE35))
    mixed = np.uint32(mixed ^ (mixed >> 16))
    for index in range(len(signature)):
        signature[index] = min(signature[index], np.uint32(factors[index] * mixed + terms[index]))


@njit(cache=True, nogil=True)
def sign(
    words: np.ndarray,
    text_words: np.ndarray,
    lines: np.ndarray,
    text_lines: np.ndarray,
    size: int,
    factors: np.ndarray,
    terms: np.ndarray,
    signatures: np.ndarray,
) -> None:
    for text in range(len(signatures)):
        signature, first, last = signatures[text], text_words[text], text_words[text + 1] - size
        for start in range(first, last + 1):
            lower_signature(signature, shingle_hash(words, start, start + size), factors, terms)
        if last < first:  # Too short for a shingle, so the whole text is one.
            lower_signature(signature, shingle_hash(lines, text_lines[text], text_lines[text + 1]), factors, terms)


def signatures(segments: Segments, shingle: int, permuted: np.ndarray) -> np.ndarray:
    found = np.full((len(segments.text_lines) - 1, permuted.shape[1]), 0xFFFFFFFF, np.uint32)
    words, lines = (segments.words, segments.text_words), (segments.line_hashes, segments.text_lines)
    sign(*words, *lines, shingle, permuted[0], permuted[1], found)
    return found


def band_keys(signed: np.ndarray, salts: np.ndarray, config: MinHash) -> np.ndarray:
    """A key for each document and band. Documents with different salts share none."""
    keys = salts[:, None] + np.arange(config.bands, dtype=np.uint64)
    for row in range(config.rows):
        keys = (keys * PRIME) ^ signed[:, row :: config.rows]
        keys ^= keys >> np.uint64(29)
    return keys


@njit(cache=True, nogil=True)
def walk(signed: np.ndarray, buckets: np.ndarray, needed: int, latest: np.ndarray, matches: np.ndarray) -> None:
    earlier = np.empty_like(buckets)
    for document in range(len(signed)):
        best = needed - 1
        for band in range(buckets.shape[1]):
            other = latest[buckets[document, band]]
            while other >= 0:
                agreed = 0
                for index in range(signed.shape[1]):
                    agreed += signed[document, index] == signed[other, index]
                if agreed > best:
                    best, matches[document] = agreed, other
                other = earlier[other, band]
        if matches[document] < 0:
            for band in range(buckets.shape[1]):
                earlier[document, band] = latest[buckets[document, band]]
                latest[buckets[document, band]] = document


def verify(signed: np.ndarray, salts: np.ndarray, config: MinHash) -> np.ndarray:
    """For documents in order of priority, the kept one that each duplicates, or -1.

    A document is only ever compared with kept ones, so a chain of small edits cannot join unlike documents.
    """
    distinct, buckets = np.unique(band_keys(signed, salts, config), return_inverse=True)
    matches, needed = np.full(len(signed), -1), int(np.ceil(config.threshold * signed.shape[1] - 1e-9))
    walk(np.array(signed), buckets.reshape(-1, config.bands), needed, np.full(len(distinct), -1), matches)
    return matches
