"""MinHash signatures, and their bands.

A signature is datasketch's hashes, followed by a sketch: the least shingle in each of 256 bins, cut to a byte. The
sketch takes other bits of each shingle's hash, so it is a second, independent estimate of the same similarity.
"""

from functools import cache
from importlib.metadata import version

import numpy as np
from numba import njit

from ...core.recipe.corpus import MinHash
from ..arrays import cached_arrays, fixed
from ..engine.worker import loading
from ..kernels import kernel
from ..text.segment import PRIME, SEED, Segments, absorb

BINS = 256
SKETCH_WORDS = BINS // 4
EMPTY = np.uint32(0xFFFFFFFF)


@cache
@loading()
def permutations(count: int) -> np.ndarray:
    def make() -> dict[str, np.ndarray]:
        import datasketch

        return {"permutations": datasketch.MinHash(count, seed=1, scheme="affine32").permutations}

    # datasketch takes half a second to import.
    return np.array(cached_arrays(f"datasketch-{version('datasketch')}-{count}", make)["permutations"], order="C")


@njit(inline="always")
def shingle_hash(hashes: np.ndarray, start: int, end: int) -> np.uint64:
    state = SEED
    for index in range(start, end):
        state = absorb(state, hashes[np.uint64(index)])
    return state


@njit(inline="always")
def lower_signature(signature: np.ndarray, shingle: np.uint64, factors: np.ndarray, terms: np.ndarray) -> None:
    """datasketch's `affine32`, of the upper half: MurmurHash3's finaliser, then a·h + b in 32 bits."""
    mixed = np.uint32(shingle >> np.uint64(32))
    mixed = np.uint32(np.uint32(mixed ^ (mixed >> 16)) * np.uint32(0x85EBCA6B))
    mixed = np.uint32(np.uint32(mixed ^ (mixed >> 13)) * np.uint32(0xC2B2AE35))
    mixed = np.uint32(mixed ^ (mixed >> 16))
    for index in range(len(factors)):
        signature[index] = min(signature[index], np.uint32(factors[index] * mixed + terms[index]))


@njit(inline="always")
def lower_bin(bins: np.ndarray, shingle: np.uint64) -> None:
    place = shingle & np.uint64(BINS - 1)
    bins[place] = min(bins[place], np.uint32(shingle) >> np.uint32(8))


@kernel
def sign(
    words: np.ndarray,
    text_words: np.ndarray,
    lines: np.ndarray,
    text_lines: np.ndarray,
    size: int,
    factors: np.ndarray,
    terms: np.ndarray,
    bins: np.ndarray,
    signed: np.ndarray,
) -> None:
    for text in range(len(signed)):
        signature, first, last = signed[text], text_words[text], text_words[text + 1] - size
        bins[:] = EMPTY
        for start in range(first, max(first, last) + 1):
            if last >= first:
                shingle = shingle_hash(words, start, start + size)
            else:  # Too short for a shingle, so the whole text is one.
                shingle = shingle_hash(lines, text_lines[text], text_lines[text + 1])
            lower_signature(signature, shingle, factors, terms)
            lower_bin(bins, shingle)
        for _ in range(3 * (last <= first)):  # Among millions of texts of one shingle, 32 bits would collide.
            shingle = absorb(shingle, SEED)
            lower_bin(bins, shingle)
        sketch = signature[len(factors) :].view(np.uint8)
        for place in range(BINS):
            sketch[place] = 0 if bins[place] == EMPTY else max(1, bins[place] & 0xFF)


def signatures(segments: Segments, config: MinHash) -> np.ndarray:
    factors, terms = permutations(config.bands * config.rows)
    found = np.full((len(segments.text_lines) - 1, len(factors) + SKETCH_WORDS), EMPTY, np.uint32)
    words, lines = (segments.words, segments.text_words), (segments.line_hashes, segments.text_lines)
    sign(*words, *lines, config.shingle, factors, terms, np.empty(BINS, np.uint32), found)
    return found


@kernel
def band(signed: np.ndarray, salts: np.ndarray, rows: int, keys: np.ndarray) -> None:
    for document in range(len(keys)):
        for number in range(keys.shape[1]):
            key = salts[document] + np.uint64(number) * PRIME
            for place in range(number * rows, (number + 1) * rows):
                key = absorb(key, np.uint64(signed[document, place]))
            keys[document, number] = key


def band_keys(signed: np.ndarray, config: MinHash, salts: np.ndarray | None = None) -> np.ndarray:
    """A key for each document and band. Documents with different salts share none."""
    keys = np.empty((len(signed), config.bands), np.uint64)
    band(fixed(signed), fixed(np.zeros(len(signed), np.uint64) if salts is None else salts), config.rows, keys)
    return keys
