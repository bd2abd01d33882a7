"""The prefix batch: prompts packed into rows, each followed by its responses, which see only it and themselves."""

import heapq
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from ..core.chat import Encoded

# Attention costs the square of a row's length, so rows stay about as short as their longest tree allows.
MIN_ROW = 96


class Tree(NamedTuple):
    prompt: list[int]
    responses: list[Encoded]

    @property
    def size(self) -> int:
        return len(self.prompt) + sum(len(response.ids) for response in self.responses)

    @property
    def depth(self) -> int:
        return len(self.prompt) + max(len(response.ids) for response in self.responses)


def grow_tree(dialogs: Sequence[Encoded]) -> Tree:
    """Share what the dialogs have in common before their first trained token."""
    shared = min(dialog.trained.index(True) if True in dialog.trained else len(dialog.ids) - 1 for dialog in dialogs)
    while any(dialog.ids[:shared] != dialogs[0].ids[:shared] for dialog in dialogs):
        shared -= 1
    return Tree(dialogs[0].ids[:shared], [Encoded(ids[shared:], trained[shared:]) for ids, trained in dialogs])


def micro_batches(trees: Sequence[Tree], tokens: int) -> Iterator[slice]:
    start = size = 0
    for index, tree in enumerate(trees):
        if size and size + tree.size > tokens:
            yield slice(start, index)
            start, size = index, 0
        size += tree.size
    if size:
        yield slice(start, len(trees))


@dataclass
class PrefixBatch:
    """Responses are numbered in the order of their trees. Places count through the flattened rows."""

    inputs: dict[str, Any]
    predictors: Tensor
    """For each trained token, the place whose output predicts it."""
    targets: Tensor
    owners: Tensor
    """For each trained token, its response."""
    ends: Tensor
    """For each response, the place of its last token."""

    def sums(self, values: Tensor) -> Tensor:
        """Add up a value of each trained token by response."""
        return values.new_zeros(len(self.ends)).index_add(0, self.owners, values)


def place_trees(sizes: list[int]) -> tuple[list[int], int, int]:
    """Each tree's first place, and the number and width of the rows. Largest first, each to the emptiest row."""
    rows = [(0, row) for row in range(max(1, round(sum(sizes) / max(MIN_ROW, *sizes))))]
    spots = {}
    for index in sorted(range(len(sizes)), key=lambda index: -sizes[index]):
        used, row = rows[0]
        spots[index] = (row, used)
        heapq.heapreplace(rows, (used + sizes[index], row))
    width = max(rows)[0]
    return [spots[index][0] * width + spots[index][1] for index in range(len(sizes))], len(rows), width


def pack(trees: Sequence[Tree], device: torch.device | str) -> PrefixBatch:
    starts, rows, width = place_trees([tree.size for tree in trees])
    # A token is seen by the places from its own up to its `reach`: its tree's end, or for a response its own end.
    ids, positions, reach = np.zeros(rows * width, int), np.zeros(rows * width, int), np.arange(1, rows * width + 1)
    predictors, targets, owners, ends = [], [], [], list[int]()
    for start, tree in zip(starts, trees, strict=True):
        fork = place = start + len(tree.prompt)
        ids[start:fork], positions[start:fork], reach[start:fork] = tree.prompt, range(fork - start), start + tree.size
        for tokens, trained in tree.responses:
            end = place + len(tokens)
            ids[place:end], reach[place:end] = tokens, end
            positions[place:end] = range(fork - start, fork - start + len(tokens))
            offsets = [offset for offset, flag in enumerate(trained) if flag]
            predictors += [place + offset - 1 if offset else fork - 1 for offset in offsets]
            targets += [tokens[offset] for offset in offsets]
            owners += [len(ends)] * len(offsets)
            ends.append(end - 1)
            place = end

    def tensor(values: Any) -> Tensor:
        return torch.as_tensor(values, dtype=torch.long, device=device)

    places = torch.arange(rows * width, device=device).view(rows, width)
    mask = (places[:, :, None] >= places[:, None, :]) & (places[:, :, None] < tensor(reach).view(rows, 1, width))
    inputs = {
        "input_ids": tensor(ids).view(rows, width),
        "position_ids": tensor(positions).view(rows, width),
        "attention_mask": mask[:, None],
        "use_cache": False,
    }
    return PrefixBatch(inputs, tensor(predictors), tensor(targets), tensor(owners), tensor(ends))


def unwrapped(model: Any) -> Any:
    return getattr(model, "module", model)


@contextmanager
def logits_only_at(model: Any, places: Tensor) -> Iterator[None]:
    """A hook, and not a call to the head, so that whatever the model does to its logits is still done."""
    head = unwrapped(model).get_output_embeddings()
    with head.register_forward_pre_hook(lambda _, inputs: inputs[0].flatten(0, 1)[places][None]):
        yield


def token_log_probs(model: Any, batch: PrefixBatch) -> Tensor:
    with logits_only_at(model, batch.predictors):
        logits = model(**batch.inputs).logits[0]
    return -cross_entropy(logits.float(), batch.targets, reduction="none")


def rewards(model: Any, batch: PrefixBatch) -> Tensor:
    """Each response's score, read at its last token. The model's own pooling would look for padding."""
    scores: list[Tensor] = []

    def keep(_: Any, __: Any, output: Tensor) -> None:
        scores.append(output)

    with unwrapped(model).score.register_forward_hook(keep):
        model(**batch.inputs)
    return scores[0].flatten()[batch.ends].float()
