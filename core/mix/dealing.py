"""Which stream each sequence comes from, computed for any place without going through those before it.

Sequences pass down a Huffman tree of the weights, and each fork splits what reaches it as evenly as whole numbers
allow. A fork errs by half a sequence, and its error shrinks with each fork below it, so a group is never more than
1.7 sequences from its share, however many groups there are. "The furthest behind goes next" has no such bound.
"""

import heapq
from collections.abc import Iterator, Sequence
from typing import NamedTuple


class Fork(NamedTuple):
    share: float
    """Of the left side."""
    left: "Fork | int"
    right: "Fork | int"


Tree = Fork | int


def grow(branches: Sequence[tuple[float, Tree]]) -> tuple[float, Tree]:
    """Weighted trees or leaves, joined into one."""
    heap = sorted((weight, number, tree) for number, (weight, tree) in enumerate(branches))
    while len(heap) > 1:
        (light, number, left), (heavy, _, right) = heapq.heappop(heap), heapq.heappop(heap)
        heapq.heappush(heap, (light + heavy, number, Fork(light / (light + heavy), left, right)))
    return heap[0][0], heap[0][2]


def deal(tree: Tree, first: int, rows: Sequence[int]) -> Iterator[tuple[int, int, Sequence[int]]]:
    """Of the sequences from `first` on, one for each of `rows`: each leaf, how many it had before, and its rows."""
    if not isinstance(tree, Fork):
        yield tree, first, rows
        return
    before = int(first * tree.share + 0.5)
    left, right = list[int](), list[int]()
    for place, row in enumerate(rows, first + 1):
        (left if int(place * tree.share + 0.5) > before + len(left) else right).append(row)
    if left:
        yield from deal(tree.left, before, left)
    if right:
        yield from deal(tree.right, first - before, right)


def dealt(tree: Tree, sequences: int) -> dict[int, int]:
    """How many of the first `sequences` each leaf gets."""
    if not isinstance(tree, Fork):
        return {tree: sequences}
    taken = int(sequences * tree.share + 0.5)
    return dealt(tree.left, taken) | dealt(tree.right, sequences - taken)
