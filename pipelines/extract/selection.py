"""From each block's chance of being main content to the blocks that are kept."""

import numpy as np

from .blocks import Block
from .features import Array, Page

THRESHOLD = 0.45
LOWEST_THRESHOLD = 0.05


def select(blocks: list[Block], page: Page, chances: Array) -> list[Block]:
    keep = chances > THRESHOLD
    return [block for block, kept in zip(blocks, keep.tolist()) if kept]
