"""The network that scores blocks. It is written once, for NumPy when it runs and for torch when it is trained.

Each round shows every block its neighbours, its containers and the blocks that are marked up like it. The blocks of a
container are consecutive, so every such mean is a difference of running sums.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from .features import Page
from .tokens import Array

ROUNDS = 2
WINDOW = 6


class Backend(NamedTuple):
    take: Callable[[Any, Any], Any]
    """The rows at the given indices."""
    join: Callable[[list[Any]], Any]
    """Side by side."""
    running: Callable[[Any], Any]
    """The sums of the first 0, 1, … n rows."""
    relu: Callable[[Any], Any]


class Graph(NamedTuple):
    """Indices that tie a page's blocks and containers together."""

    weight: Any
    parent: Any
    grandparent: Any
    above: Any
    first: Any
    last: Any
    previous: Any
    following: Any
    here: Any
    window_start: Any
    window_end: Any
    page_start: Any
    page_end: Any
    by_group: Any
    group_start: Any
    group_end: Any
    tour: Any
    """Containers as they open and close, in the page's order."""
    tour_sign: Any
    tour_place: Any
    """How far the tour has come at each block."""


def connect(page: Page) -> Graph:
    count = len(page.parent)
    here = np.arange(count)
    members = np.bincount(page.group)
    group_end = members.cumsum()[page.group]
    events = np.concatenate([page.first, page.last])
    order = events.argsort(kind="stable")
    return Graph(
        weight=np.sqrt(page.size / 100, dtype=np.float32)[:, None],
        parent=page.parent,
        grandparent=page.above[page.parent],
        above=page.above,
        first=page.first,
        last=page.last,
        previous=np.maximum(here - 1, 0),
        following=np.minimum(here + 1, count - 1),
        here=here,
        window_start=np.maximum(here - WINDOW, 0),
        window_end=np.minimum(here + 1 + WINDOW, count),
        page_start=np.zeros(count, np.int64),
        page_end=np.full(count, count),
        by_group=page.group.argsort(kind="stable"),
        group_start=group_end - members[page.group],
        group_end=group_end,
        tour=order % len(page.first),
        tour_sign=np.where(order < len(page.first), np.float32(0.3), np.float32(-0.3))[:, None],
        tour_place=events[order].searchsorted(here, "right"),
    )


def forward(weights: Mapping[str, Any], blocks: Any, containers: Any, graph: Graph, backend: Backend) -> Any:
    """The log-odds that each block is main content, from the features and mean embeddings of blocks and containers."""
    take, join, running, relu = backend

    def layer(name: str, inputs: Any) -> Any:
        return inputs @ weights[name] + weights[name + "_bias"]

    def mean(sums: Any, start: Any, end: Any) -> Any:
        total = take(sums, end) - take(sums, start)
        return total[:, 1:] / (total[:, :1] + 0.3)

    state, outer = relu(layer("block", blocks)), relu(layer("container", containers))
    for number in range(ROUNDS):
        message = layer(f"message{number}", state)
        weighted = join([graph.weight, message * graph.weight])
        sums = running(weighted)
        inside = mean(sums, graph.first, graph.last)
        outer = outer + relu(layer(f"up{number}", join([outer, inside, take(inside, graph.above)])))
        context = [
            state,
            take(message, graph.previous),
            take(message, graph.following),
            mean(sums, graph.window_start, graph.here),
            mean(sums, graph.here + 1, graph.window_end),
            mean(sums, graph.page_start, graph.here),
            mean(sums, graph.here + 1, graph.page_end),
            mean(running(take(weighted, graph.by_group)), graph.group_start, graph.group_end),
            take(outer, graph.parent),
            take(outer, graph.grandparent),
            take(running(take(outer, graph.tour) * graph.tour_sign), graph.tour_place),
        ]
        state = state + relu(layer(f"down{number}", join(context)))
    return layer("score", state)[:, 0]


def running_sums(rows: Array) -> Array:
    sums = np.zeros((len(rows) + 1, rows.shape[1]), rows.dtype)
    rows.cumsum(0, out=sums[1:])
    return sums


NUMPY = Backend(
    take=lambda rows, indices: rows.take(indices, 0),
    join=lambda parts: np.concatenate(parts, 1),
    running=running_sums,
    relu=lambda values: np.maximum(values, 0),
)
