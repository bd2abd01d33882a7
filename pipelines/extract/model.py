"""The trained weights, and the chance that they give each block of being main content."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path

import numpy as np

from ..kernels import compiled
from .features import Page
from .network import NUMPY, connect, forward
from .tokens import BUCKETS, Array, Tokens

WEIGHTS = Path(__file__).with_name("weights.npz")


class Model:
    def __init__(self, arrays: Mapping[str, Array]) -> None:
        self.weights = {name: array.astype(np.float32) for name, array in arrays.items()}
        self.rows = {name: row_table(arrays[f"{name}_buckets"]) for name in ("words", "labels")}

    def embed(self, name: str, tokens: Tokens, count: int) -> Array:
        """The sum of the rows of each bag's known tokens, over the root of their number."""
        table = self.weights[name]
        sums, known = np.zeros((count, table.shape[1]), np.float32), np.ones(count, np.float32)
        add_rows(table, self.rows[name].take(tokens.buckets), tokens.bags, sums, known)
        return sums / np.sqrt(known)[:, None]

    def chances(self, page: Page) -> Array:
        count = len(page.blocks)
        words = self.embed("words", page.words, count)
        labels = self.embed("labels", page.labels, 2 * count + len(page.containers))
        blocks = NUMPY.join([page.blocks, words, labels[:count], labels[count : 2 * count]])
        containers = NUMPY.join([page.containers, labels[2 * count :]])
        return 0.5 + 0.5 * np.tanh(forward(self.weights, blocks, containers, connect(page), NUMPY) / 2)


@cache
def shipped_model() -> Model:
    with np.load(WEIGHTS, allow_pickle=False) as arrays:
        return Model(dict(arrays))


def row_table(buckets: Array) -> Array:
    """Each bucket's row in an embedding table, or -1."""
    rows = np.full(BUCKETS, -1, np.int16)
    rows[buckets] = np.arange(len(buckets))
    return rows


@compiled()
def add_rows(table: Array, rows: Array, bags: Array, sums: Array, known: Array) -> None:
    for token in range(len(rows)):
        row, bag = rows[token], bags[token]
        if row >= 0:
            known[bag] += 1
            for column in range(table.shape[1]):
                sums[bag, column] += table[row, column]
