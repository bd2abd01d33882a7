"""Means of examples' scores, and differences between two models on the same examples, with 95% intervals."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy  # Its parts load when they are first used, so a cached evaluation loads none.

from ...core.dialogs import Row

Z = 1.959964
SHARES = ("accuracy", "instruction_accuracy", "pass@", "refusal_rate", "win_rate")
LOWER_IS_BETTER = ("bits_per_byte", "nll")


class Mean(NamedTuple):
    value: float
    residuals: np.ndarray
    """Each example's pull on it. With weights it is a ratio, and these are the delta method's."""


def mean_of(rows: Sequence[Row], name: str) -> Mean:
    values = np.array([row["scores"][name] for row in rows], float)
    weights = np.array([row.get("score_weights", {}).get(name, 1) for row in rows], float)
    value = float(np.average(values, weights=weights))
    return Mean(value, (values - value) * weights / weights.sum())


def standard_error(residuals: np.ndarray) -> float:
    return math.sqrt((residuals**2).sum() * len(residuals) / (len(residuals) - 1))


def student(mean: Mean, confidence: float = 0.95) -> list[float] | None:
    if (count := len(mean.residuals)) < 2:
        return None
    margin = float(scipy.special.stdtrit(count - 1, (1 + confidence) / 2)) * standard_error(mean.residuals)
    return [mean.value - margin, mean.value + margin]


def t_test(mean: Mean) -> float:
    """The two-sided p-value of its being 0."""
    if (count := len(mean.residuals)) < 2:
        return 1.0
    if not (error := standard_error(mean.residuals)):
        return 0.0 if mean.value else 1.0
    return 2 * float(scipy.special.stdtr(count - 1, -abs(mean.value) / error))


def wilson(mean: Mean) -> list[float]:
    """For scores between 0 and 1, with as many trials as would have their variance. For passes, that is their count."""
    share, variance = mean.value, float((mean.residuals**2).sum())
    trials = share * (1 - share) / variance if variance > 1e-20 else len(mean.residuals)
    margin = Z * math.sqrt(max(0, share * (1 - share)) / trials + (Z / trials / 2) ** 2)
    return [min(1.0, max(0.0, (share + Z**2 / trials / 2 + m) / (1 + Z**2 / trials))) for m in (-margin, margin)]


def score_names(rows: Sequence[Row]) -> list[str]:
    """The task's main score comes first."""
    return list(dict.fromkeys(name for row in rows for name in row["scores"]))


def summarise(rows: Sequence[Row], perplexity: bool = False) -> Row:
    means = {name: mean_of([row for row in rows if name in row["scores"]], name) for name in score_names(rows)}
    values = {name: mean.value for name, mean in means.items()}
    intervals = {name: (wilson if name.startswith(SHARES) else student)(mean) for name, mean in means.items()}
    if perplexity:
        values["perplexity"] = exponential(values["nll"])
        intervals["perplexity"] = list(map(exponential, intervals["nll"] or [])) or None
    return values | {"intervals": intervals}


def exponential(nats: float) -> float:
    """JSON has no infinity."""
    return math.exp(min(nats, 700))


def difference(first: Sequence[Row], second: Sequence[Row], name: str) -> Row:
    """The first model's score less the second's, on the same examples in the same order."""
    one, other = mean_of(first, name), mean_of(second, name)
    gap = Mean(one.value - other.value, one.residuals - other.residuals)
    count = len(first)
    scores = np.array([[row["scores"][name] for row in rows] for rows in (first, second)])
    if name.startswith(SHARES) and np.isin(scores, (0, 1)).all() and name not in first[0].get("score_weights", {}):
        wins = int((scores[0] > scores[1]).sum())
        losses = int((scores[0] < scores[1]).sum())
        interval: list[float] | None = paired_shares(wins, losses, count)
        chance = sign_test(wins, losses)
    else:
        interval, chance = student(gap), t_test(gap)
    return {"difference": gap.value, "interval": interval, "p_value": chance}


def paired_shares(wins: int, losses: int, count: int) -> list[float]:
    """Agresti and Min's interval, which adds a half to each cell and so is never empty."""
    total = count + 2
    margin = Z * math.sqrt(wins + losses + 1 - (wins - losses) ** 2 / total)
    return [max(-1.0, (wins - losses - margin) / total), min(1.0, (wins - losses + margin) / total)]


def sign_test(wins: int, losses: int) -> float:
    """Exact and two-sided. On passes it is McNemar's test."""
    return min(1.0, 2 * float(scipy.special.bdtr(min(wins, losses), wins + losses, 0.5)))
