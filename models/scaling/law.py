"""What either kind of fit says of the best run for any budget."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

COVERAGE = 0.95


class Law(NamedTuple):
    """The best tokens are `coefficient · C^alpha`, and their loss is `floor + scale · C^-decay`."""

    alpha: float
    log_coefficient: float
    floor: float
    log_scale: float
    decay: float

    def tokens(self, flops: float) -> float:
        return power(flops, self.alpha, self.log_coefficient)

    def loss(self, flops: float) -> float:
        return self.floor + power(flops, -self.decay, self.log_scale)

    def at(self, flops: float, cost: float) -> dict[str, float]:
        """`cost` is the FLOPs for each parameter and token."""
        return {
            "alpha": self.alpha,
            "coefficient": power(1, 0, self.log_coefficient),
            "params_exponent": 1 - self.alpha,
            "tokens": self.tokens(flops),
            "params": flops / cost / self.tokens(flops),
            "loss": self.loss(flops),
        }


def power(base: float, exponent: float, log_factor: float) -> float:
    """A wild resample must not overflow."""
    return float(np.exp(np.clip(log_factor + exponent * np.log(base), -300, 300)))


def interval(draws: Sequence[float]) -> list[float] | None:
    return np.quantile(draws, [(1 - COVERAGE) / 2, (1 + COVERAGE) / 2]).tolist() if len(draws) else None
