"""Chinchilla's fit: loss = E + A / params^a + B / tokens^b, by the Huber loss of its log."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
from scipy.optimize import OptimizeResult, least_squares

from .isoflop import distinct
from .law import Law, power
from .runs import Runs

DELTA = 1e-3
FEWEST_RUNS = 6
LEAST_POWER, MOST_POWER = 0.005, 3
BOUNDS = ([-30] * 3 + [LEAST_POWER] * 2, [5] * 3 + [MOST_POWER] * 2)


def obstacle(runs: Runs) -> str | None:
    """Why the runs cannot tell the five constants, if they cannot."""
    if len(runs.loss) < FEWEST_RUNS or min(distinct(runs.params), distinct(runs.tokens)) < 3:
        return f"it takes {FEWEST_RUNS} runs or more, of at least three sizes and three numbers of tokens"
    if np.linalg.eigvalsh(np.cov(np.log([runs.params, runs.tokens])))[0] < 0.05**2:
        return "the tokens follow from the size in all runs, so the effects of the two cannot be told apart"
    return None


class Surface:
    """Its constants are the logs of the three terms at the centre of the runs, and then the two powers.

    Chinchilla's own A and B lie so far from the runs that they trade off with the powers, and optimisers stop early.
    """

    def __init__(self, runs: Runs) -> None:
        logs = np.log([runs.params, runs.tokens, runs.loss])
        self.cost, self.centre = runs.cost, logs.mean(1)
        self.points = logs - self.centre[:, None]
        starts = product((-3, -0.7), (0.1, 0.4, 1), (0.1, 0.4, 1))
        fits = [self.fit(self.points, [floor, -1.2, -1.2, *powers]) for floor, *powers in starts]
        self.constants: np.ndarray = min(fits, key=lambda fit: fit.cost).x

    @staticmethod
    def fit(points: np.ndarray, start: Sequence[float] | np.ndarray) -> OptimizeResult:
        params, tokens, loss = points

        def terms(own: np.ndarray) -> np.ndarray:
            return np.exp([np.full(len(loss), own[0]), own[1] - own[3] * params, own[2] - own[4] * tokens])

        def slopes(own: np.ndarray) -> np.ndarray:
            shares = terms(own) / terms(own).sum(0)
            return np.stack([*shares, -shares[1] * params, -shares[2] * tokens], 1)

        def errors(own: np.ndarray) -> np.ndarray:
            return np.log(terms(own).sum(0)) - loss

        return least_squares(errors, start, slopes, BOUNDS, loss="huber", f_scale=DELTA, gtol=1e-12, max_nfev=150)

    @property
    def falls(self) -> bool:
        """Whether both more parameters and more tokens lower the loss by a thousandth, over the runs."""
        spans = np.exp(self.constants[1:3, None] - self.constants[3:, None] * self.points[:2])
        return bool((np.ptp(spans, axis=1) > DELTA).all() and (self.constants[3:] > 1.01 * LEAST_POWER).all())

    def uncentred(self, constants: np.ndarray) -> list[float]:
        """The logs of E, A and B, and the powers."""
        return [*(constants[:3] + self.centre[2] + [0, *(constants[3:] * self.centre[:2])]), *constants[3:]]

    def describe(self) -> dict[str, float]:
        *logs, a, b = self.uncentred(self.constants)
        named = {name: power(1, 0, log) for name, log in zip("EAB", logs, strict=True)}
        return named | {"a": float(a), "b": float(b)}

    def law(self, constants: np.ndarray) -> Law:
        """At the best split of a budget, a times the term of the parameters equals b times that of the tokens."""
        log_e, log_a, log_b, a, b = self.uncentred(constants)
        alpha = a / (a + b)
        log_coefficient = (np.log(b / a) + log_b - log_a) / (a + b) - alpha * np.log(self.cost)
        log_scale = np.log1p(b / a) + log_b - b * log_coefficient
        return Law(*map(float, (alpha, log_coefficient, np.exp(log_e), log_scale, alpha * b)))

    def resample(self, count: int, chance: np.random.Generator) -> Iterator[Law]:
        runs = self.points.shape[1]
        for _ in range(count):
            yield self.law(self.fit(self.points[:, chance.integers(runs, size=runs)], self.constants).x)
