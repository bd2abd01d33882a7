"""The loss on held-out documents, and the gate between one length and the next."""

from pathlib import Path
from typing import Any

import numpy as np
from transformers import LlamaConfig

from ...core.mix import Mixture, Sequences
from ...core.recipe.pretrain import Gate
from ..evaluate.needle import needles
from ..hardware import Hardware
from ..parallel.layout import Degrees
from .batches import UNSCORED, Rows
from .checkpoints import read_tensors
from .learner import Learner

VALIDATED_GROUPS = 64


class HeldOut:
    """The same rows of each of a mix's largest groups, whatever the seed and the weights."""

    def __init__(self, mixture: Mixture, length: int, most: int) -> None:
        streams = {group: stream for group, stream in mixture.validation().items() if most and stream.size > 1}
        largest = sorted(streams, key=lambda group: -streams[group].size)[:VALIDATED_GROUPS]
        self.streams, self.length, self.most = {group: streams[group] for group in sorted(largest)}, length, most
        self.tokens = sum(min(most, stream.size) for stream in self.streams.values())

    def measure(self, learner: Learner) -> dict[str, Any]:
        """In the mean, each group counts by its size."""
        losses = {}
        for group, stream in self.streams.items():
            length = min(self.length, stream.size - 1)
            count = max(1, min(stream.size - 1, self.most) // length)
            rows = Rows.of(*Sequences([[(1, stream)]], length, {}).read(0, count))
            losses[group] = float(learner.score(rows)[0].sum() / max(1, (rows.targets != UNSCORED).sum()))
        sizes = [stream.size for stream in self.streams.values()]
        mean = float(np.average(list(losses.values()), weights=sizes)) if losses else None
        return {"validation_loss": losses, "mean_validation_loss": mean}


def measure_model(folder: Path, held_out: HeldOut, hardware: Hardware) -> dict[str, Any]:
    learner = Learner(LlamaConfig.from_pretrained(folder), Degrees(), hardware)
    read_tensors(folder, learner.weights)
    return held_out.measure(learner)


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
