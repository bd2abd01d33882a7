"""Where things stand in a chart, in percent of its size. So it fits any screen, and its text is never scaled."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from .job import Row

STEPS = (1, 2, 2.5, 5, 10)
NARROWEST = 0.35
"""Of a chart, for one stage. Llama 3's annealing is a millionth of its tokens."""
MARGIN, SHIFT = 0.05, 0.16


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    start: float = 0
    end: float = 100
    logarithmic: bool = False

    def at(self, value: float) -> float:
        low, high, own = (math.log1p(v) if self.logarithmic else v for v in (self.low, self.high, value))
        share = (own - low) / (high - low) if high > low else 0.5
        return round(self.start + share * (self.end - self.start), 2)

    def ticks(self, most: int = 5) -> list[float]:
        if self.logarithmic:
            powers = [10**n for n in range(1, 20) if self.low <= 10**n <= self.high]
            return [*powers[:: math.ceil(len(powers) / most) or 1]]
        rough = (self.high - self.low) / most or 1
        power = 10 ** math.floor(math.log10(rough))
        step = next(own * power for own in STEPS if own * power >= rough * (1 - 1e-9))
        numbers = range(math.ceil(self.low / step - 1e-9), math.floor(self.high / step + 1e-9) + 1)
        return [float(f"{number * step:.12g}") for number in numbers]


def upright(values: Sequence[float]) -> Axis:
    low, high = min(values), max(values)
    margin = MARGIN * (high - low or abs(high) or 1)
    return Axis(low - margin, high + margin, 100, 0)


def loss_axis(stages: Sequence[Row]) -> Axis:
    return upright([loss for stage in stages for line in ("fine", "validation") for _, loss in stage[line]] or [0, 1])


def stage_axes(stages: Sequence[Row]) -> list[Axis]:
    """Side by side, each as wide as it is long, but wide enough to be seen."""
    total = sum(stage["end"] - stage["start"] for stage in stages) or 1
    widths = [max(NARROWEST, (stage["end"] - stage["start"]) / total) for stage in stages]
    edges = [round(100 * edge / sum(widths), 2) for edge in accumulate(widths, initial=0)]
    return [Axis(stage["start"], stage["end"], edges[n], edges[n + 1]) for n, stage in enumerate(stages)]


def path(points: Sequence[Sequence[float]], across: Axis, up: Axis) -> str:
    return " ".join(f"{across.at(x):g},{up.at(y):g}" for x, y in points)


def score_axis(estimates: Sequence[Row | None], measure: str) -> Axis:
    if measure == "pass_rate":
        return Axis(0, 1, 100, 3)
    values = [value for own in filter(None, estimates) for value in (own["value"], *(own["interval"] or ()))]
    return upright([*values, *[0] * (measure == "reward" or not values)])


def columns(histogram: Row) -> list[Row]:
    """Heights go by the square root of the count, or the few that a rule drops would not be seen beside the rest."""
    counts = histogram["counts"]
    totals = [sum(own) for own in zip(*counts.values(), strict=True)]
    found, width = [], 100 / len(totals)
    for number, total in enumerate(totals):
        top = 100.0
        for fate in ("dropped", "kept", "dropped_otherwise"):
            if count := counts[fate][number]:
                height = 96 * math.sqrt(total / max(totals)) * count / total
                top -= height
                box = {"x": (number + 0.06) * width, "width": 0.88 * width, "y": top, "height": height}
                found.append(
                    {name: round(own, 2) for name, own in box.items()}
                    | {"fate": fate, "count": count, "range": histogram["edges"][number : number + 2]}
                )
    return found


def thread(rounds: Sequence[Row]) -> list[tuple[float, float]]:
    """The line through the rounds' scores. A round with DPO has two, on either side of its place."""
    points = []
    for place, row in enumerate(rounds):
        shift = SHIFT if row["after_dpo"] else 0
        sides = ((place - shift, row["before_dpo"]), (place + shift, row["after_dpo"]))
        points += [(x, own["value"]) for x, own in sides if own]
    return points
