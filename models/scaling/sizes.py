"""The models that experiments choose among, and the settings of their runs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...core.recipe.shape import Shape, dimensions_for, rate_for

SMALLEST = 2_000
LARGEST = 10**13
STEP = 1.02
FFN_WIDTHS = 3.5
TOKENS_PER_PARAMETER = 20
"""Chinchilla's. It only says where a search begins."""
WARMUP_STEPS = 150
"""With a shorter warm-up some tiny models stall at the unigram loss, and others by chance do not."""
SHORTEST, LONGEST, SEQUENCES = 64, 2048, 8
ONE_STAGE: dict[str, Any] = {"long_context": None, "annealing": None}
"""The later stages' defaults would spend tokens beyond a budget."""


class Model(NamedTuple):
    size: int
    """As in `pretrain.size`."""
    flops_per_token: float

    @property
    def usual_tokens(self) -> int:
        return TOKENS_PER_PARAMETER * self.size

    @property
    def usual_flops(self) -> float:
        return self.flops_per_token * self.usual_tokens


def rounded(number: float, digits: int = 3) -> int:
    return max(1, int(float(f"{number:.{digits}g}")))


def ladder(models: Sequence[Model], spacing: float) -> list[Model]:
    rungs = [models[0]]
    for model in models:
        if model.flops_per_token >= spacing * rungs[-1].flops_per_token:
            rungs.append(model)
    return rungs


def nearest(models: Sequence[Model], measure: str, wanted: float) -> Model:
    return min(models, key=lambda model: abs(math.log(getattr(model, measure) / wanted)))


def length_for(tokens: float) -> int:
    return min(LONGEST, max(SHORTEST, 2 ** int(math.log2(math.sqrt(tokens) / SEQUENCES))))


@dataclass(frozen=True)
class Design:
    """What the runs of one experiment have in common."""

    vocabulary: int
    length: int
    batch_tokens: int | None = None
    peak_rate: float | None = None
    shape: dict[str, Any] = field(default_factory=dict)
    """The settings of `pretrain.model` that no size decides."""
    optimizer: dict[str, Any] = field(default_factory=dict)

    def model(self, size: int) -> Model:
        return Model(size, Shape.model_validate(dimensions_for(size)).flops_per_token(self.vocabulary, self.length))

    @cached_property
    def models(self) -> list[Model]:
        """One for each depth and width. Sizes between them only stretch the feed-forward layers, and bend a curve."""
        sizes: dict[tuple[int, int], list[tuple[float, int]]] = {}
        for step in range(int(math.log(LARGEST / SMALLEST, STEP))):
            own = dimensions_for(size := rounded(SMALLEST * STEP**step))
            misfit = abs(own["ffn"] / own["width"] - FFN_WIDTHS)
            sizes.setdefault((own["layers"], own["width"]), []).append((misfit, size))
        return sorted(self.model(min(own)[1]) for own in sizes.values())

    def usual_tokens(self, flops: float) -> float:
        known = np.log(sorted((model.usual_flops, model.usual_tokens) for model in self.models))
        return float(np.exp(np.interp(np.log(flops), *known.T)))

    def batch_for(self, tokens: float) -> int:
        """The square root gives 4M tokens for Llama 3's 16T, as in the paper, and leaves a short run enough steps."""
        return self.length * max(1, round((self.batch_tokens or math.sqrt(tokens)) / self.length))

    def batch_at(self, flops: float) -> int:
        return self.batch_for(self.usual_tokens(flops))

    def settings(self, size: int, tokens: float, batch: int | None = None) -> dict[str, Any]:
        """A recipe's `pretrain` section, with whole steps. It spells out what `size` implies, to override any other."""
        batch = batch or self.batch_for(tokens)
        steps = max(1, round(tokens / batch))
        optimizer = {"peak_rate": self.peak_rate or rate_for(size)} | self.optimizer
        if steps < 20 * WARMUP_STEPS:
            optimizer["warmup_steps"] = min(WARMUP_STEPS, steps // 2)
        ramp = [{"batch_tokens": batch, "length": self.length}]
        return {
            "size": size,
            "model": dimensions_for(size) | self.shape,
            "optimizer": optimizer,
            "initial": {"tokens": batch * steps, "ramp": ramp},
        }

    def spend(self, flops: float, tokens: float) -> dict[str, Any]:
        """The run of this budget that comes nearest to so many tokens."""
        model = nearest(self.models, "flops_per_token", flops / tokens)
        return self.settings(model.size, flops / model.flops_per_token, self.batch_at(flops))
