"""A benchmark at a budget, in Llama 3's two steps: from FLOPs to the right answer's NLL, and from that to accuracy."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.optimize import least_squares
from scipy.special import expit

from .law import interval
from .runs import Runs, Scores

FEWEST_MODELS = 4


def sigmoid(nll: np.ndarray | float, floor: float, slope: float, middle: float) -> np.ndarray:
    """Accuracy rises from guessing to 1 as the NLL falls."""
    return floor + (1 - floor) * expit(slope * (middle - nll))


def fit_sigmoid(nll: np.ndarray, accuracy: np.ndarray, starts: Sequence[Sequence[float]]) -> list[float]:
    bounds = ([0, 0, -np.inf], [1, np.inf, np.inf])
    fits = [least_squares(lambda own: sigmoid(nll, *own) - accuracy, start, bounds=bounds) for start in starts]
    return min(fits, key=lambda fit: fit.cost).x.tolist()


def best_runs(runs: Runs, budgets: Sequence[np.ndarray], nll: np.ndarray) -> list[int]:
    """Of the runs that were scored: each budget's best, unless a cheaper one has as low a loss."""
    best: list[int] = []
    for own in budgets:
        if len(scored := own[np.isfinite(nll[own])]):
            run = int(scored[runs.loss[scored].argmin()])
            if not best or runs.loss[run] < runs.loss[best[-1]]:
                best.append(run)
    return best


def predict_benchmark(
    runs: Runs, budgets: Sequence[np.ndarray], scores: Scores, budget: float, count: int, chance: np.random.Generator
) -> dict[str, Any]:
    """`budgets` rise. What the table cannot tell is None, and `note` says why."""
    result: dict[str, Any] = {"nll": None, "accuracy": None, "intervals": {}, "note": None}
    if len(best := best_runs(runs, budgets, scores.nll[runs.rows])) < 2:
        return result | {"note": "fewer than two budgets have a run with its NLL"}
    flops, nll = np.log10(runs.flops[best] / budget), scores.nll[runs.rows[best]]
    slope, predicted = np.polyfit(flops, nll, 1).tolist()
    result |= {"nll_per_decade": slope, "best_runs": {"flops": runs.flops[best].tolist(), "nll": nll.tolist()}}
    if predicted <= 0:
        return result | {"note": "its NLL's line falls below 0 before the budget, which is too far from the runs"}
    picks = (chance.integers(len(best), size=len(best)) for _ in range(count if len(best) > 2 else 0))
    draws = [np.polyfit(flops[own], nll[own], 1)[1] for own in picks if len(set(own)) > 1]
    result |= {"nll": predicted, "intervals": {"nll": interval(draws)}}

    both = np.isfinite(scores.nll) & np.isfinite(scores.accuracy)
    nll, accuracy = scores.nll[both], scores.accuracy[both]
    if len(set(nll)) < FEWEST_MODELS:
        return result | {"note": f"fewer than {FEWEST_MODELS} models have both its NLL and its accuracy"}
    # A fall of two standard errors, by Fisher's transform of the correlation.
    if not np.ptp(accuracy) or np.corrcoef(nll, accuracy)[0, 1] > -np.tanh(2 / np.sqrt(len(nll) - 2)):
        return result | {"note": "its accuracy does not yet rise as its NLL falls. Add rows of stronger models"}
    middles = nll.min() + np.ptp(nll) * np.array([-1, 0, 0.5])
    curve = fit_sigmoid(nll, accuracy, [[0.9 * accuracy.min(), 4 / np.ptp(nll), middle] for middle in middles])
    picks = (chance.integers(len(nll), size=len(nll)) for _ in draws)
    curves = (fit_sigmoid(nll[own], accuracy[own], [curve]) for own in picks)
    result["intervals"]["accuracy"] = interval([float(sigmoid(x, *own)) for x, own in zip(draws, curves, strict=True)])
    described = dict(zip(("floor", "slope", "middle"), curve, strict=True))
    return result | {"accuracy": float(sigmoid(predicted, *curve)), "sigmoid": described}
