"""Which examples each step takes. That follows from the seed, so a resumed run needs no state for it."""

from collections.abc import Sequence

import numpy as np

from ..trees import Tree


def shuffled_batches(trees: Sequence[Tree], size: int, seed: int, epoch: int, steps: int) -> list[list[int]]:
    """The batch with the longest example comes first of all, so that a lack of memory shows at once."""
    order = np.random.default_rng([seed, epoch]).permutation(len(trees)).tolist()
    batches = [order[start : start + size] for start in range(0, len(order), size)]
    if not epoch:
        longest = max(batches[:steps], key=lambda batch: max(trees[number].size for number in batch))
        batches.insert(0, batches.pop(batches.index(longest)))
    return batches
