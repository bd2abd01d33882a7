"""Benchmarks as a sorted table of n-gram hashes, each with the places where it stands."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Self

import numpy as np

from ...core.storage import read_json
from ..text.segment import PRIME

FILTER_BITS = 26


def ngram_hashes(words: np.ndarray, size: int) -> np.ndarray:
    """One for each word that has `size - 1` after it."""
    hashes = np.zeros(max(0, len(words) - size + 1), np.uint64)
    for offset in range(size):
        hashes += words[offset : offset + len(hashes)]
        hashes *= PRIME
    return hashes


def filter_places(hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The byte and the bit of each in a bitmap, which turns away nearly all of a corpus's n-grams in one look."""
    top = (hashes >> np.uint64(64 - FILTER_BITS)).astype(np.int32)
    return top >> 3, np.uint8(1) << (top & 7).astype(np.uint8)


def covered_words(starts: np.ndarray, size: int, bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The fields in which n-grams begin at these words, and how many words of each they cover."""
    starts = np.sort(starts)
    found, own = np.unique(np.searchsorted(bounds, starts, "right") - 1, return_inverse=True)
    return found, np.bincount(own, np.minimum(np.diff(starts, append=bounds[-1]), size)).astype(np.int64)


@dataclass(frozen=True)
class Index:
    hashes: np.ndarray
    starts: np.ndarray
    """The word at which each of `hashes` begins."""
    bitmap: np.ndarray
    bounds: np.ndarray
    """Each field's first word."""
    sizes: np.ndarray
    """The words of each field that n-grams can cover."""
    needs: np.ndarray
    """How many of those one document must cover."""
    examples: np.ndarray
    """Each field's example."""
    benchmarks: np.ndarray
    """Each example's file."""

    def save(self, folder: Path) -> None:
        for field in fields(self):
            np.save(folder / f"{field.name}.npy", getattr(self, field.name))

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(*(np.asarray(np.load(folder / f"{field.name}.npy", "r")) for field in fields(cls)))

    def starts_of(self, firsts: np.ndarray) -> np.ndarray:
        """Every place of the n-grams that first stand at these rows of `hashes`."""
        counts = np.searchsorted(self.hashes, self.hashes[firsts], "right") - firsts
        return self.starts[np.repeat(firsts + counts - np.cumsum(counts), counts) + np.arange(counts.sum())]


def places_of(folder: Path) -> list[str]:
    return read_json(folder / "places.json")
