"""How much of a text repeats itself: in n-grams, lines and paragraphs."""

import numpy as np
from numba import njit

from ..kernels import kernel
from ..text.phrases import slot_of
from ..text.segment import SEED, absorb

# An n-gram of characters is three times as long, to span about as much meaning as one of words.
UNSPACED_FACTOR = 3
TOP_GRAMS, DUPLICATE_GRAMS = range(2, 5), range(5, 11)
LAST_TOP, LONGEST = TOP_GRAMS[-1], DUPLICATE_GRAMS[-1]


@njit(inline="always")
def cleared(space: np.ndarray, entries: int) -> np.ndarray:
    size = 4
    while size < 3 * entries:
        size *= 2
    space[:size] = 0
    return space[:size]


def longest_run(bounds: np.ndarray) -> int:
    return int(np.diff(bounds).max(initial=1))


@kernel
def cover(words: np.ndarray, bounds: np.ndarray, sizes: np.ndarray, space: np.ndarray, covered: np.ndarray) -> None:
    for run in range(len(sizes)):
        own, size = words[bounds[run] : bounds[run + 1]], sizes[run]
        if len(own) <= size:
            continue
        seen, reached, gram, leaving = cleared(space, len(own)), 0, np.uint64(0), np.uint64(1)
        for at in range(size):
            gram, leaving = gram * SEED + own[at], leaving * SEED
        for start in range(len(own) - size + 1):
            key = absorb(SEED, gram)
            slot = slot_of(seen, key)
            if seen[slot]:
                covered[run] += start + size - max(start, reached)
                reached = start + size
            seen[slot] = key
            gram = gram * SEED + own[min(start + size, len(own) - 1)] - own[start] * leaving


def coverage(words: np.ndarray, bounds: np.ndarray, unspaced: np.ndarray, size: int) -> np.ndarray:
    """For each run of words, the share that lies in an n-gram which the run has had before.

    `unspaced` counts each run's words that are single characters.
    """
    lengths, covered = np.diff(bounds), np.zeros(len(bounds) - 1, np.int64)
    sizes = np.where(2 * unspaced > lengths, UNSPACED_FACTOR * size, size)
    cover(words, bounds, sizes, np.empty(6 * longest_run(bounds), np.uint64), covered)
    return covered / np.maximum(1, lengths)


@kernel
def repeat_grams(
    tokens: np.ndarray,
    sizes: np.ndarray,
    bounds: np.ndarray,
    space: np.ndarray,
    count_space: np.ndarray,
    places: np.ndarray,
    grams: np.ndarray,
    slots: np.ndarray,
    found: np.ndarray,
) -> None:
    """An n-gram repeats only where the shorter one does, so each length looks at fewer places than the last."""
    for text in range(len(found)):
        first, end = bounds[text], bounds[text + 1]
        active = end - first
        for index in range(active):
            places[index], grams[index] = first + index, tokens[first + index]
        for size in range(2, LONGEST + 1):
            while active and places[active - 1] + size > end:
                active -= 1
            keys, counts = cleared(space, active), cleared(count_space, active)
            for index in range(active):
                gram = grams[index] = absorb(grams[index] * SEED, tokens[places[index] + size - 1])
                slot = slots[index] = slot_of(keys, gram)
                keys[slot] = gram
                counts[slot] += 1
            kept, top, top_count = 0, first, 1
            for index in range(active):
                count = counts[slots[index]]
                if count > top_count:
                    top, top_count = places[index], count
                places[kept], grams[kept], slots[kept] = places[index], grams[index], slots[index]
                kept += count > 1
            active, free = kept, first
            if size <= LAST_TOP:
                found[text, size - 2] = (sizes[top : top + size].sum() + size - 1) * top_count * (first + size <= end)
                continue
            for index in range(active):
                place = places[index]
                if place >= free:
                    if counts[slots[index]] < 0:
                        found[text, size - 2] += sizes[place : place + size].sum()
                        free = place + size
                    counts[slots[index]] = -1


def repeated_grams(tokens: np.ndarray, sizes: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Gopher's characters in each text's top 2- to 4-gram, and in its duplicate 5- to 10-grams."""
    found = np.zeros((len(bounds) - 1, LONGEST - 1), np.int64)
    most = longest_run(bounds)
    space, count_space = np.empty(6 * most, np.uint64), np.empty(6 * most, np.int32)
    places, grams, slots = np.empty(most, np.int64), np.empty(most, np.uint64), np.empty(most, np.uint64)
    repeat_grams(tokens, sizes, bounds, space, count_space, places, grams, slots, found)
    return found


@kernel
def repeat_lines(
    hashes: np.ndarray, sizes: np.ndarray, bounds: np.ndarray, space: np.ndarray, found: np.ndarray
) -> None:
    for text in range(len(found)):
        end = bounds[text + 1]
        for level in range(2):
            seen, key, size = cleared(space, end - bounds[text]), SEED, -1
            for line in range(bounds[text], end):
                if hashes[line]:
                    key, size = absorb(key, hashes[line]), size + sizes[line] + 1
                    if level == 0 or line + 1 == end or not hashes[line + 1]:
                        slot = slot_of(seen, key)
                        found[text, level, 0] += 1
                        found[text, level, 1] += seen[slot] != 0
                        found[text, level, 2] += size * (seen[slot] != 0)
                        seen[slot], key, size = key, SEED, -1


def repeated_lines(hashes: np.ndarray, sizes: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """For lines and then paragraphs: how many each text has, how many repeat, and the latter's characters."""
    found = np.zeros((len(bounds) - 1, 2, 3), np.int64)
    repeat_lines(hashes, sizes, bounds, np.empty(6 * longest_run(bounds), np.uint64), found)
    return found.transpose(1, 2, 0)
