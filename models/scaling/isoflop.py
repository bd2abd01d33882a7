"""Llama 3's fit: a parabola for each budget, and a power law through their minima."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial import Polynomial

from .law import Law
from .runs import Runs

ON_LINES = 2 / 3
BUDGETS_FOR_A_FLOOR, FLOORS = 4, 400


def distinct(values: np.ndarray) -> int:
    """How many there are, of those more than 1% apart."""
    return 1 + int((np.diff(np.sort(np.log(values))) > 0.01).sum())


@dataclass
class Line:
    """The runs of one budget."""

    flops: float
    tokens: np.ndarray
    loss: np.ndarray

    @cached_property
    def parabola(self) -> Polynomial:
        return Polynomial.fit(np.log(self.tokens), self.loss, 2)

    @property
    def vertex(self) -> tuple[float, float]:
        """The log of the tokens where the parabola is lowest within the runs, and the loss there."""
        places = np.clip([*self.parabola.deriv().roots(), *self.parabola.domain], *self.parabola.domain)
        losses = self.parabola(places)
        return float(places[losses.argmin()]), float(losses.min())

    @property
    def beyond(self) -> int:
        """1 if the minimum lies at more tokens than any run has, -1 if at fewer, and 0 if among them."""
        if self.vertex[0] in self.parabola.domain:
            return 1 if self.vertex[0] == self.parabola.domain[1] else -1
        # A parabola turns up within the runs even where the loss only flattens. Then the last run is still the best.
        nearest = np.abs(np.log(self.tokens) - self.vertex[0]).argmin()
        return 0 if self.side_of(nearest) == (side := self.side_of(self.loss.argmin())) else side

    @property
    def wanting(self) -> int:
        """The side on which another run would help, as in `beyond`. The lowest loss should have runs on both."""
        return self.beyond or self.side_of(self.loss.argmin())

    def side_of(self, run: np.intp) -> int:
        """1 for the longest run, -1 for the shortest, and 0 for any other."""
        return int(self.tokens[run] == self.tokens.max()) - int(self.tokens[run] == self.tokens.min())

    @property
    def fault(self) -> str | None:
        if distinct(self.tokens) < 3:
            return "it has fewer than three sizes"
        if side := self.beyond:
            return f"its minimum lies outside its runs, at {'more' if side > 0 else 'fewer'} tokens"
        return None


def budgets_of(runs: Runs, tolerance: float) -> list[np.ndarray]:
    """The runs' numbers, in groups of about equal FLOPs. No group is wider than the tolerance to either side."""
    order, groups = np.argsort(runs.flops, kind="stable"), list[np.ndarray]()
    for chain in np.split(order, np.flatnonzero(np.diff(np.log(runs.flops[order])) > tolerance) + 1):
        groups += [chain] if np.ptp(np.log(runs.flops[chain])) <= 2 * tolerance else np.split(chain, len(chain))
    return groups


def line_of(runs: Runs, own: np.ndarray) -> Line:
    return Line(float(np.median(runs.flops[own])), runs.tokens[own], runs.loss[own])


def lie_on_lines(runs: Runs, budgets: Sequence[np.ndarray]) -> bool:
    """A full grid of sizes and tokens has diagonals of equal FLOPs, but was not made for parabolas."""
    lined = sum(len(own) for own in budgets if distinct(runs.tokens[own]) >= 3)
    grid = distinct(runs.params) * distinct(runs.tokens) <= len(np.unique([runs.params, runs.tokens], axis=1).T)
    return lined >= ON_LINES * len(runs.loss) and not grid


def through_minima(lines: Sequence[Line], with_floor: bool) -> Law:
    flops = np.log([line.flops for line in lines])
    (tokens, loss) = np.array([line.vertex for line in lines]).T
    loss = np.maximum(loss, 1e-9)
    alpha, log_coefficient = np.polyfit(flops, tokens, 1)
    # With its floor given, the loss is a straight line in logs, so all floors are tried at once.
    floors = np.linspace(0, 0.99 * loss.min(), FLOORS if with_floor else 1)
    slopes, scales = np.polyfit(flops, np.log(loss[:, None] - floors), 1)
    best = np.square(floors + np.exp(scales + slopes * flops[:, None]) - loss[:, None]).sum(0).argmin()
    return Law(*map(float, (alpha, log_coefficient, floors[best], scales[best], -slopes[best])))


def fit_lines(lines: Sequence[Line]) -> Law:
    return through_minima(lines, len(lines) >= BUDGETS_FOR_A_FLOOR)


def resample_lines(lines: Sequence[Line], count: int, chance: np.random.Generator) -> Iterator[Law]:
    """Draw budgets, and new residuals for their runs. Drawing runs would leave a line of five with no parabola."""
    residuals = [
        (line.loss / line.parabola(np.log(line.tokens)) - 1) * np.sqrt(len(line.loss) / (len(line.loss) - 3))
        for line in lines
        if len(line.loss) > 3
    ]
    if not residuals and len(lines) < 3:
        return  # The curves go through every point, so nothing shows the noise.
    pool = np.concatenate(residuals or [np.zeros(1)])
    with_floor = len(lines) >= BUDGETS_FOR_A_FLOOR
    for _ in range(count):
        picks = np.zeros(1, int)
        while len(set(picks)) < 2 + with_floor:
            picks = chance.integers(len(lines), size=len(lines))
        drawn = []
        for line in (lines[pick] for pick in picks):
            noise = 1 + chance.choice(pool, len(line.loss))
            drawn.append(Line(line.flops, line.tokens, line.parabola(np.log(line.tokens)) * noise))
        yield through_minima(drawn, with_floor)
