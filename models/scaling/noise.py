"""Whether two treatments differ by more than seeds do."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..evaluate.estimates import Mean, student, t_test

BETTER, WORSE, SAME = "better", "worse", "no difference"


def spread(losses: Sequence[float]) -> float | None:
    return float(np.std(losses, ddof=1)) if len(losses) > 1 else None


def compare(losses: Sequence[float], others: Sequence[float], confidence: float, tests: int = 1) -> dict[str, Any]:
    """A paired t-test, since runs of one seed share their start. Lower is better.

    By Bonferroni's correction, the intervals of so many `tests` all hold together with this confidence.
    """
    differences = np.subtract(losses, others)
    gap = Mean(float(differences.mean()), (differences - differences.mean()) / len(differences))
    if not (interval := student(gap, 1 - (1 - confidence) / tests)):
        return {"difference": gap.value, "interval": None, "p": None, "verdict": None}
    low, high = interval
    verdict = BETTER if high < 0 else WORSE if low > 0 else SAME
    return {"difference": gap.value, "interval": interval, "p": min(1.0, tests * t_test(gap)), "verdict": verdict}
