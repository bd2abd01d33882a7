"""The prefix batch: one row in which each prompt stands once, and a response sees only its prompt and itself."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from .attention import Trie, sharing
from .balancing import balance
from .probe import shares_prefixes
from .trees import Tree


def cut_passes(model: Any, trees: Sequence[Tree], tokens: int, ranks: int = 1) -> list[list[int]]:
    """Deal the trees' numbers into passes of like size, as many for each rank. The largest tree comes first.

    A pass is over `tokens` only if it is a single tree. Some are empty if there are too few trees.
    """
    sizes = [tree.size for tree in trees]
    room = tokens if shares_prefixes(model) else 1
    count = sum(min(size, room) for size in sizes) / room
    while True:
        count = ranks * math.ceil(count / ranks)
        passes = balance(sizes, sorted(range(len(sizes)), key=lambda number: -sizes[number]), count)
        if all(sum(sizes[number] for number in own) <= room for own in passes if len(own) > 1):
            return passes
        count *= 1.05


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


def lay_out(model: Any, sequences: Sequence[Sequence[int]], shared: bool) -> tuple[dict[str, Any], list[np.ndarray]]:
    """The model's inputs, and for each sequence the places of its tokens."""
    if shared:
        trie = Trie(sequences, model.device)
        return trie.inputs(), trie.paths
    # Padding is on the right, where a causal model cannot see it.
    width = max(map(len, sequences))
    rows = torch.tensor([[*ids, *[0] * (width - len(ids))] for ids in sequences], device=model.device)
    paths = [row * width + np.arange(len(ids)) for row, ids in enumerate(sequences)]
    return {"input_ids": rows, "use_cache": False}, paths


def pack(model: Any, trees: Sequence[Tree]) -> PrefixBatch:
    """Whatever else the sequences begin with in common, such as a system prompt, also stands once."""
    sequences = [[*tree.prompt, *response.ids] for tree in trees for response in tree.responses]
    trained = [len(tree.prompt) + np.flatnonzero(response.trained) for tree in trees for response in tree.responses]

    def tensor(values: Any) -> Tensor:
        return torch.as_tensor(values, dtype=torch.long, device=model.device)

    inputs, paths = lay_out(model, sequences, shares_prefixes(model))
    predictors = np.concatenate([path[own - 1] for path, own in zip(paths, trained, strict=True)])
    targets = np.concatenate([np.array(ids)[own] for ids, own in zip(sequences, trained, strict=True)])
    owners = np.repeat(np.arange(len(sequences)), list(map(len, trained)))
    return PrefixBatch(inputs, *map(tensor, (predictors, targets, owners, [path[-1] for path in paths])))


def unwrapped(model: Any) -> Any:
    return getattr(model, "module", model)


def taking_batches(model: Any) -> AbstractContextManager[None]:
    """Forward passes enter this themselves. A backward pass needs it too if it recomputes activations."""
    return sharing(unwrapped(model)) if shares_prefixes(unwrapped(model)) else nullcontext()


@contextmanager
def logits_only_at(model: Any, places: Tensor) -> Iterator[None]:
    """A hook, and not a call to the head, so that whatever the model does to its logits is still done."""
    head = unwrapped(model).get_output_embeddings()
    with head.register_forward_pre_hook(lambda _, inputs: inputs[0].flatten(0, 1).index_select(0, places)[None]):
        yield


def token_logits(model: Any, batch: PrefixBatch) -> Tensor:
    with taking_batches(model), logits_only_at(model, batch.predictors):
        return model(**batch.inputs).logits.squeeze(0)


def log_probs_of(logits: Tensor, targets: Tensor) -> Tensor:
    if logits.is_cuda:
        from trl.trainer.utils import is_triton_available, selective_log_softmax

        # TRL's kernel sums in fp32 without making a copy of the logits.
        if is_triton_available():
            return selective_log_softmax(logits[None], targets[None]).squeeze(0)
    return -cross_entropy(logits.float(), targets, reduction="none")


def token_log_probs(model: Any, batch: PrefixBatch) -> Tensor:
    return log_probs_of(token_logits(model, batch), batch.targets)


def at_ends(model: Any, batch: PrefixBatch, read: Callable[[Any, Tensor], Tensor]) -> Tensor:
    """`read` gets a reward model's head, and its input at each response's last token.

    The model's own pooling would look for padding.
    """
    found: list[Tensor] = []

    def hook(head: Any, inputs: tuple[Tensor], _: Tensor) -> None:
        found.append(read(head, inputs[0].flatten(0, 1).index_select(0, batch.ends).float()))

    with taking_batches(model), unwrapped(model).score.register_forward_hook(hook):
        model(**batch.inputs)
    return found[0]


def last_states(model: Any, batch: PrefixBatch) -> Tensor:
    return at_ends(model, batch, lambda _, last: last)


def rewards(model: Any, batch: PrefixBatch) -> Tensor:
    def score(head: Any, last: Tensor) -> Tensor:
        # In bf16 a score has under three digits, and close ones would tie.
        return (last * head.weight.float()).sum(-1) + (0 if head.bias is None else head.bias)

    return at_ends(model, batch, score)
