"""Work of many sizes, in shares that are about equal."""

import heapq
from collections.abc import Iterable, Sequence


def balance(costs: Sequence[float], order: Iterable[int], count: int) -> list[list[int]]:
    """Each number in `order`, which should begin with the dearest, joins the share that has the least so far."""
    shares: list[list[int]] = [[] for _ in range(count)]
    loads = [(0.0, share) for share in range(count)]
    for number in order:
        load, share = loads[0]
        shares[share].append(number)
        heapq.heapreplace(loads, (load + costs[number], share))
    return shares
