"""Connected components of a graph that no process holds, by alternating large and small stars.

The method is from Kiveris and others, "Connected Components in MapReduce and Beyond". No round adds edges.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count

import numpy as np
import pyarrow as pa

from ..arrays import run_heads, run_starts
from ..exchange import Exchange, partitions_for
from ..jobs import Jobs
from .cards import shard_numbers

Edges = tuple[np.ndarray, np.ndarray]
EDGE_BYTES = 32


def both_ways(one: np.ndarray, other: np.ndarray) -> Edges:
    return np.concatenate([one, other]), np.concatenate([other, one])


def distinct(nodes: np.ndarray, neighbours: np.ndarray) -> Edges:
    order = np.lexsort((neighbours, nodes))
    order = order[run_starts(nodes[order], neighbours[order])]
    return nodes[order], neighbours[order]


def send_edges(exchange: Exchange, sender: int, edges: Edges) -> None:
    exchange.send(sender, pa.table(list(edges), ["node", "neighbour"]), edges[0])


def star(edges: Edges, large: bool) -> tuple[Edges, Edges | None]:
    """One round, for nodes whose edges are all here. It gives the next edges.

    If each of the nodes is already the centre or a leaf of a star, it also gives each with its centre.
    """
    nodes, neighbours = distinct(*edges)
    first = run_starts(nodes)
    least = np.minimum(nodes, neighbours[run_heads(first)])
    if large:
        moved = neighbours > nodes
        ends = neighbours[moved]
    else:
        moved = neighbours < nodes
        ends = np.where(first, nodes, neighbours)[moved]
    settled = (first | (least == nodes)).all()
    return both_ways(ends, least[moved]), (nodes[first], least[first]) if settled else None


@dataclass
class Round:
    large: bool
    edges: Exchange
    next_edges: Exchange
    members: Exchange

    def run(self, partition: int) -> tuple[int, int | None]:
        """The number of edges sent on, and that of the nodes if they are settled."""
        table, large = self.edges.receive(partition), self.large
        edges, members = star((table["node"].to_numpy(), table["neighbour"].to_numpy()), large)
        while not members and self.edges.receivers == 1:
            edges, members = star(edges, large := not large)
        send_edges(self.next_edges, partition, edges)
        if members:
            self.members.send(partition, pa.table(list(members), ["document", "component"]), shard_numbers(members[0]))
        return len(edges[0]), len(members[0]) if members else None


def connect(
    jobs: Jobs, edges: Exchange, size: int, exchange: Callable[[str, int, int], Exchange], shards: int
) -> tuple[Exchange, int]:
    """From `size` edges, sent both ways, to an exchange that tells each shard its documents' components.

    It also returns how many documents are in one.
    """
    for number in count(1):
        edges.deliver(jobs)
        next_edges = exchange(f"edges {number}", edges.receivers, partitions_for(size, EDGE_BYTES))
        step = Round(number % 2 == 1, edges, next_edges, exchange(f"members {number}", edges.receivers, shards))
        sizes, members = zip(*jobs.run(f"clusters, round {number}", step.run, range(edges.receivers)), strict=True)
        if None not in members:
            break
        edges, size = next_edges, sum(sizes)
    step.members.deliver(jobs)
    return step.members, sum(members)
