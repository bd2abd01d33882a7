"""The head and its cross-entropy, a few tokens at a time, so that a pass's logits are never held all at once."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.distributed.device_mesh import DeviceMesh

from ..parallel.footprint import logit_rows
from ..parallel.mesh import gather

BITS = 1 / math.log(2)


def powers_of(logits: Tensor, top: Tensor) -> tuple[Tensor, Tensor]:
    """exp(logits - top), over the logits if they are in fp32, and its sums. On a CPU exp2 is twice as fast as exp."""
    powers = logits.float()
    powers = torch.add(-BITS * top[:, None], powers, alpha=BITS, out=powers).exp2_()
    return powers.to(logits.dtype), powers.sum(-1)


def add_product(total: Tensor, left: Tensor, right: Tensor) -> None:
    if left.dtype == total.dtype:
        total.addmm_(left, right)
    else:
        total += left @ right


class Head(NamedTuple):
    powers_of: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]] = powers_of
    mesh: DeviceMesh | None = None
    """The ranks that split the vocabulary."""
    first: int = 0
    """This rank's first token."""

    def everyones(self, values: Tensor) -> Tensor:
        return gather(values[None], self.mesh) if self.mesh else values[None]

    def score(self, logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each target's loss and whether it was missed, and the loss's gradient by the logits, with its divisors.

        Dividing is left to the matrices on either side, which are far smaller.
        """
        own = (targets >= self.first) & (targets < self.first + logits.shape[1])
        places = ((targets - self.first) * own)[:, None]
        top = self.everyones(logits.amax(-1).float()).amax(0)
        behind = top - logits.gather(1, places)[:, 0]
        errors, sums = self.powers_of(logits, top)
        sums, target_behind = self.everyones(torch.stack([sums, behind * own])).sum(0)
        errors.scatter_(1, places, ((-behind).exp() - sums * own)[:, None].to(errors.dtype))
        return torch.stack([sums.log() + target_behind, (target_behind > 0).float()]), errors, sums


class HeadLoss(torch.autograd.Function):
    """`weight` times the summed loss. Its gradients are computed at once, while the logits are at hand."""

    @staticmethod
    def forward(ctx: Any, hidden: Tensor, table: Tensor, targets: Tensor, head: Head, weight: float | None) -> Any:
        matrix = table.to(hidden.dtype)
        scores = hidden.new_empty(2, len(hidden), dtype=torch.float32)
        if weight is not None:
            of_hidden = torch.empty_like(hidden)
            of_table = torch.zeros_like(table, dtype=torch.float32)
            ctx.save_for_backward(of_hidden, of_table)
        rows = logit_rows(len(matrix) * (head.mesh.size() if head.mesh else 1), hidden.device.type)
        for start in range(0, len(hidden), rows):
            own = slice(start, start + rows)
            scores[:, own], errors, sums = head.score(hidden[own] @ matrix.T, targets[own])
            if weight is not None:
                factors = weight / sums[:, None]
                of_hidden[own] = errors @ matrix * factors
                add_product(of_table, errors.T, (hidden[own] * factors).to(hidden.dtype))
            del errors
        ctx.mark_non_differentiable(scores)
        return scores[0].sum(0, keepdim=True) * (weight or 0), scores

    @staticmethod
    def backward(ctx: Any, *_: Tensor) -> tuple[Tensor | None, ...]:
        """Nothing follows the loss, so the gradient that arrives is 1."""
        return *ctx.saved_tensors, None, None, None
