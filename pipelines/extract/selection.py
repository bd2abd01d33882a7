"""From each block's chance of being main content to the tags whose text is kept."""

import numpy as np

from .features import Page
from .outline import Outline
from .tokens import Array

HIGHEST_THRESHOLD, LOWEST_THRESHOLD = 0.65, 0.05


def threshold(chances: Array, size: Array) -> float:
    """Strict where the main content is plain to see, and lenient where no choice promises a good F1."""
    order = (-chances).argsort(kind="stable")
    expected = (chances * size)[order].cumsum()
    best_f1 = float((2 * expected / (size[order].cumsum() + expected[-1])).max())
    return max(HIGHEST_THRESHOLD * best_f1**2, LOWEST_THRESHOLD)


def select(outline: Outline, page: Page, chances: Array) -> Array:
    """Whether each tag's text is kept."""
    keep = chances > threshold(chances, page.size)
    return keep_tags(outline, page, keep)


def keep_tags(outline: Outline, page: Page, keep: Array) -> Array:
    """Formulas and images may have no text to score. They stay between kept blocks, or beside one in its container."""
    count, tags = len(keep), np.arange(len(outline.run))
    previous = outline.runs.searchsorted(outline.run, "right") - 1
    following = outline.runs.searchsorted(outline.run)
    # The padding is the neighbour of the tags before the first block, and of those after the last.
    padded = np.concatenate([keep, [False]])
    opening = np.concatenate([outline.first_tag[page.parent], [0]])
    if count == 1:
        opening[:] = 0
    after_kept, before_kept = padded[previous], padded[following]
    kept = after_kept & (before_kept | (tags < outline.markup.extent[opening[previous]]))
    kept |= before_kept & (tags >= opening[following])
    return kept & ~outline.regions.menu
