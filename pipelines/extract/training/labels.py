"""From a page's reference text to a label for each of its blocks."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from ..tokens import Array

WORD = re.compile(r"\w+")
SHINGLE = 4


def words_of(text: str) -> list[str]:
    return WORD.findall(text.lower())


def shingles(words: Sequence[str], size: int) -> list[tuple[str, ...]]:
    return list(zip(*(words[start:] for start in range(size)), strict=False))


def align_text(texts: list[str], reference: str) -> Array:
    """The share of each block's words that are in the reference."""
    blocks, wanted = [words_of(text) for text in texts], words_of(reference)
    known = Counter(shingles(wanted, SHINGLE))
    lines = Counter(tuple(words_of(line)) for line in reference.splitlines())
    page = [word for block in blocks for word in block]
    matched = np.array([shingle in known for shingle in shingles(page, SHINGLE)] + [False] * SHINGLE)

    shares, support = np.zeros(len(blocks), np.float32), np.zeros(len(blocks))
    copies = defaultdict(list)
    start = 0
    for index, block in enumerate(blocks):
        end = start + len(block)
        around = matched[max(start - SHINGLE + 1, 0) : end]
        support[index] = around.mean() if len(around) else 0
        if len(block) >= SHINGLE:
            shares[index] = (np.convolve(matched[start : end - SHINGLE + 1], np.ones(SHINGLE)) > 0).mean()
        elif block:
            within = matched[max(end - SHINGLE, 0) : start + 1]
            shares[index] = tuple(block) in lines or within.any()
        if shares[index] > 0.5:
            copies[tuple(block)].append(index)
        start = end

    # A page repeats headings and teasers. The copies to keep are those whose surroundings match too.
    nearby = np.convolve(shares, np.ones(7))[3:-3]
    for copy, indices in copies.items():
        if len(indices) > 1:
            in_text = [known[shingle] for shingle in shingles(copy, SHINGLE) if shingle in known]
            allowed = min(in_text) if in_text else max(lines[copy], sum(support[indices] > 0.6), 1)
            shares[sorted(indices, key=lambda index: -support[index] - 0.05 * nearby[index])[allowed:]] = 0
    return shares


def align_snippets(texts: list[str], keep: list[str], drop: list[str]) -> Array:
    """1 for blocks that hold a snippet to keep, 0 for one to drop, and NaN for all the rest."""
    flat = [" ".join(text.split()) for text in texts]
    labels = np.full(len(texts), np.nan, np.float32)
    for snippet in (" ".join(snippet.split()) for snippet in drop):
        labels[[index for index, text in enumerate(flat) if snippet in text][:3]] = 0
    for snippet in (" ".join(snippet.split()) for snippet in keep):
        holders = [index for index, text in enumerate(flat) if snippet in text]
        if len(holders) == 1:
            labels[holders] = 1
    return labels
