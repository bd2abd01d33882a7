"""On a CPU, each core takes documents of its own. Splitting every operation among cores keeps them waiting instead."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from copy import deepcopy
from functools import cache

import numpy as np
import torch
from torch import nn

from ...core.recipe.shape import Shape
from ..balancing import balance
from .documents import is_short

# Lanes take turns at Python's lock, which a smaller share of a batch would spend its time waiting for.
LANE_FLOPS, MOST_LANES = 7e8, 8


def deal(positions: np.ndarray, shape: Shape, vocabulary: int, most: int, tokens: int) -> list[list[np.ndarray]]:
    """For each lane, the places of each of its passes of about so many `tokens`. Lanes get equal work."""
    length = positions.shape[1]
    starts = np.arange(0, positions.size, length) if is_short(length, "cpu") else np.flatnonzero(positions == 0)
    lengths = np.diff(starts, append=positions.size).tolist()
    costs = [own * shape.flops_per_token(vocabulary, own) for own in lengths]
    threads = torch.get_num_threads()
    room = min(most, threads, MOST_LANES, sum(costs) / LANE_FLOPS, round(sum(costs) / max(costs)))
    # Of the counts that leave the fewest cores idle, the largest.
    count = max(range(1, max(1, int(room)) + 1), key=lambda own: (-(threads % own), own))
    lanes = balance(costs, np.argsort(costs, kind="stable")[::-1].tolist(), count)
    return [in_passes([starts[own] + np.arange(lengths[own]) for own in lane], tokens) for lane in lanes]


def in_passes(documents: list[np.ndarray], tokens: int) -> list[np.ndarray]:
    ends = np.cumsum([len(own) for own in documents])
    count = max(1, round(ends[-1] / tokens))
    cuts = {int(ends[np.abs(ends - ends[-1] * share / count).argmin()]) for share in range(1, count)}
    return np.split(np.concatenate(documents), sorted(cuts - {ends[-1]}))


def twin_of[Module: nn.Module](module: Module) -> Module:
    """It has the same memory for its weights, and gradients of its own."""
    return deepcopy(module, {id(weight): nn.Parameter(weight.detach()) for weight in module.parameters()})


def take_gradients(module: nn.Module, twin: nn.Module) -> None:
    for weight, other in zip(module.parameters(), twin.parameters(), strict=True):
        assert weight.grad is not None and other.grad is not None
        weight.grad += other.grad
        other.grad = None


@cache
def worker(lane: int, threads: int) -> ThreadPoolExecutor:
    def narrow() -> None:
        # A thread's first use of torch would undo the setting.
        torch.get_num_threads()
        torch.set_num_threads(threads)

    usual, pool = torch.get_num_threads(), ThreadPoolExecutor(1)
    pool.submit(narrow).result()
    # It has also become the default of threads to come.
    torch.set_num_threads(usual)
    return pool


def side_by_side(tasks: Sequence[Callable[[], None]], flops: float) -> None:
    """A small batch is done sooner on one core than on several."""
    threads = max(1, min(torch.get_num_threads(), int(flops / LANE_FLOPS)) // len(tasks))
    if len(tasks) == 1 and threads == torch.get_num_threads():
        return tasks[0]()
    running = [worker(lane, threads).submit(task) for lane, task in enumerate(tasks)]
    for future in wait(running).done:
        future.result()
