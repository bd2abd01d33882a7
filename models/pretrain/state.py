"""All that pretraining needs to go on: weights, AdamW's moments, the running average, and its place in the data."""

from dataclasses import dataclass, field
from typing import Any

import torch
import xxhash
from torch import Tensor
from torch.optim.adamw import adamw

from ...core.recipe.pretrain import Optimizer
from ..parallel.mesh import local, split_like
from .learner import gradient_of

ADAM: dict[str, Any] = {"beta1": 0.9, "beta2": 0.95, "eps": 1e-8, "amsgrad": False, "maximize": False, "fused": True}


@dataclass
class Place:
    step: int = 0
    """This and `tokens` are counted over all stages."""
    tokens: int = 0
    cursors: dict[str, int] = field(default_factory=dict)
    """Where each stream stood when the present phase began."""
    began: int = 0
    """The step at which the stage did."""
    taken: list[int] = field(default_factory=lambda: [0])
    """The steps of each of its phases, the present one included."""
    averaged: int = 0
    short_loss: float | None = None
    """What the gate holds the validation loss against."""
    gates: list[dict[str, Any]] = field(default_factory=list)
    log_bytes: int = 0

    def next_stage(self) -> "Place":
        return Place(self.step, self.tokens, self.cursors, began=self.step)


class State:
    """Every tensor is split as its weight is, so updates need only a rank's own shards."""

    def __init__(self, weights: dict[str, Tensor], averaging: bool = False) -> None:
        self.weights, self.place = weights, Place()
        self.means, self.squares = self.zeros(), self.zeros()
        self.average = self.zeros() if averaging else {}

    def zeros(self) -> dict[str, Tensor]:
        return {name: torch.zeros_like(weight) for name, weight in self.weights.items()}

    def moments(self) -> dict[str, Tensor]:
        return prefixed("exp_avg", self.means) | prefixed("exp_avg_sq", self.squares)

    def tensors(self) -> dict[str, Tensor]:
        return self.weights | self.moments() | prefixed("average", self.average)

    @torch.no_grad()
    def initialise(self, seed: int, deviation: float) -> None:
        """Each matrix has a seed of its own, so the model is the same however it is split."""
        for name, weight in self.weights.items():
            whole = torch.ones(weight.shape)
            if weight.ndim > 1:
                generator = torch.Generator().manual_seed(xxhash.xxh32_intdigest(name.encode(), seed))
                whole.normal_(0, deviation, generator=generator)
            local(weight).copy_(local(split_like(weight, whole)))

    @torch.no_grad()
    def update(self, config: Optimizer, rate: float, norm: float) -> None:
        for matrices, decay in ((True, config.weight_decay), (False, 0.0)):
            names = [name for name, own in self.weights.items() if (own.ndim > 1) == matrices and local(own).numel()]
            if not names:
                continue
            weights = [local(self.weights[name]) for name in names]
            means = [local(self.means[name]) for name in names]
            squares = [local(self.squares[name]) for name in names]
            gradients = [gradient_of(self.weights[name]) for name in names]
            if norm > config.max_gradient_norm:
                torch._foreach_mul_(gradients, config.max_gradient_norm / norm)
            steps = list(torch.full([len(names)], float(self.place.step), device=weights[0].device))
            adamw(weights, gradients, means, squares, [], steps, lr=rate, weight_decay=decay, **ADAM)
        for weight in self.weights.values():
            weight.grad = None

    @torch.no_grad()
    def add_to_average(self) -> None:
        self.place.averaged += 1
        for name, average in self.average.items():
            local(average).lerp_(local(self.weights[name]), 1 / self.place.averaged)

    @torch.no_grad()
    def take_average(self) -> None:
        for name, average in self.average.items():
            local(self.weights[name]).copy_(local(average))

    @torch.no_grad()
    def finite(self) -> bool:
        return all(local(weight).isfinite().all() for weight in self.weights.values())


def prefixed(kind: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {f"{kind}/{name}": tensor for name, tensor in tensors.items()}
