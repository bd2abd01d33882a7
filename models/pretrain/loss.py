"""The head and its cross-entropy, a few tokens at a time, so that a pass's logits are never held all at once."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.distributed.device_mesh import DeviceMesh

from ..parallel.footprint import logit_rows
from ..parallel.mesh import gather


def softmax(logits: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The chances, the logarithm of their normaliser, and the largest logit."""
    top, chances = logits.amax(-1).float(), logits.softmax(-1, dtype=torch.float32)
    return chances.to(logits.dtype), top - chances.amax(-1).log(), top


class Head(NamedTuple):
    softmax: Callable[[Tensor], tuple[Tensor, Tensor, Tensor]] = softmax
    mesh: DeviceMesh | None = None
    """The ranks that split the vocabulary."""
    first: int = 0
    """This rank's first token."""

    def score(self, logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Each target's loss and whether it was missed, and the gradient of the summed loss by the logits."""
        own = (targets >= self.first) & (targets < self.first + logits.shape[1])
        places = ((targets - self.first) * own)[:, None]
        right = logits.gather(1, places)[:, 0].float()
        errors, normaliser, top = self.softmax(logits)
        target = right
        if self.mesh:
            parts = gather(torch.stack([normaliser, top, right * own])[None], self.mesh)
            whole, top, target = parts[:, 0].logsumexp(0), parts[:, 1].amax(0), parts[:, 2].sum(0)
            errors *= (normaliser - whole).exp()[:, None]
            normaliser = whole
        errors.scatter_(1, places, ((right - normaliser).exp() - own.float())[:, None].to(errors.dtype))
        return torch.stack([normaliser - target, (target < top).float()]), errors


class HeadLoss(torch.autograd.Function):
    """The gradients are computed in the forward pass, while the logits are at hand."""

    @staticmethod
    def forward(ctx: Any, hidden: Tensor, weight: Tensor, targets: Tensor, head: Head, learning: bool) -> Any:
        matrix, scores = weight.to(hidden.dtype), hidden.new_empty(2, len(hidden), dtype=torch.float32)
        if learning:
            of_hidden, of_weight = torch.empty_like(hidden), torch.zeros_like(weight, dtype=torch.float32)
            ctx.save_for_backward(of_hidden, of_weight)
        rows = logit_rows(len(matrix) * (head.mesh.size() if head.mesh else 1), hidden.device.type)
        for start in range(0, len(hidden), rows):
            own = slice(start, start + rows)
            scores[:, own], errors = head.score(hidden[own] @ matrix.T, targets[own])
            if not learning:
                continue
            torch.mm(errors, matrix, out=of_hidden[own])
            if errors.dtype == of_weight.dtype:
                of_weight.addmm_(errors.T, hidden[own])
            else:
                of_weight += errors.T @ hidden[own]
        ctx.mark_non_differentiable(scores)
        return scores[0].sum(0, keepdim=True), scores

    @staticmethod
    def backward(ctx: Any, scale: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        of_hidden, of_weight = ctx.saved_tensors
        return of_hidden.mul_(scale), of_weight.mul_(scale), None, None, None
