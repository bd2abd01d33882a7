"""The gate between one length and the next: short contexts must have recovered, and needles must be found."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...core.recipe.pretrain import Gate
from ...core.schedule import Phase, falls_due
from ..evaluate.needle import needles
from .batches import UNSCORED, Rows
from .learner import Learner
from .state import Place


def needle_accuracy(learner: Learner, tokenizer: Any, length: int, count: int) -> float | None:
    """A needle is found if each token of its answer is the likeliest, which is when greedy decoding gives it."""
    if not (cases := needles(tokenizer, length, count)):
        return None
    tokens = np.array([case.context + case.answer for case in cases])
    rows = Rows.of(tokens, np.broadcast_to(np.arange(length), tokens.shape))
    for targets, case in zip(rows.targets, cases, strict=True):
        targets[: -len(case.answer)] = UNSCORED
    return float(np.mean(learner.score(rows)[1] == 0))


def verdict(gate: Gate, short_loss: float | None, loss: float | None, accuracy: float | None) -> dict[str, Any]:
    """What cannot be measured holds nothing back: a loss with no held-out text, or needles in too short a row."""
    allowed = short_loss and short_loss * (1 + gate.loss_tolerance)
    faults = []
    if allowed and loss and loss > allowed:
        faults.append(f"the validation loss is {loss:.3f}, and may be {allowed:.3f}")
    if accuracy is not None and accuracy < gate.needle_accuracy:
        faults.append(f"{accuracy:.0%} of the needles were found, and {gate.needle_accuracy:.0%} must be")
    return {"passed": not faults, "faults": faults, "loss": loss, "allowed_loss": allowed, "needle_accuracy": accuracy}


@dataclass
class Gatekeeper:
    gate: Gate
    learner: Learner
    tokenizer: Any

    def check(self, place: Place, phase: Phase, validate: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        """Return what was measured. Once the gate has passed or its budget is spent, `place` gets the verdict."""
        gate, taken = self.gate, place.taken[-1]
        if not falls_due(taken, gate.checks, phase.steps):
            return {}
        accuracy = needle_accuracy(self.learner, self.tokenizer, phase.length, gate.needles)
        measured: dict[str, Any] = {"needle_accuracy": accuracy}
        if taken == phase.steps or verdict(gate, None, None, accuracy)["passed"]:
            measured |= validate()
            found = verdict(gate, place.short_loss, measured["mean_validation_loss"], accuracy)
            if found["passed"] or taken == phase.steps:
                place.gates.append({"length": phase.length, "steps": taken, **found})
        return measured
