"""Whether two treatments differ by more than seeds do."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import stdtr, stdtrit

BETTER, WORSE, SAME = "better", "worse", "no difference"


def spread(losses: Sequence[float]) -> float | None:
    return float(np.std(losses, ddof=1)) if len(losses) > 1 else None


def compare(losses: Sequence[float], others: Sequence[float], confidence: float, tests: int = 1) -> dict[str, Any]:
    """A paired t-test, since runs of one seed share their start. Lower is better.

    By Bonferroni's correction, the intervals of so many `tests` all hold together with this confidence.
    """
    differences = np.subtract(losses, others)
    mean, count = float(differences.mean()), len(differences)
    if count < 2:
        return {"difference": mean, "interval": None, "p": None, "verdict": None}
    error = max(float(differences.std(ddof=1) / np.sqrt(count)), 1e-12)
    margin = error * float(stdtrit(count - 1, 1 - (1 - confidence) / tests / 2))
    return {
        "difference": mean,
        "interval": [mean - margin, mean + margin],
        "p": min(1.0, 2 * tests * float(stdtr(count - 1, -abs(mean) / error))),
        "verdict": SAME if abs(mean) <= margin else BETTER if mean < 0 else WORSE,
    }
