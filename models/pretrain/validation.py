"""The loss on held-out documents."""

from pathlib import Path
from typing import Any

import numpy as np
from transformers import LlamaConfig

from ...core.mix import Mixture, Sequences
from ...core.schedule import Phase
from ..hardware import Hardware
from ..parallel.layout import Degrees
from .batches import UNSCORED, Rows
from .checkpoints import read_tensors
from .learner import Learner

VALIDATED_GROUPS, VALIDATIONS = 64, 20
# A forward pass costs a third of a step, so validation takes a thirtieth of the time.
TRAINED_FOR_EACH_VALIDATED = 10


class HeldOut:
    """The same rows of each of a mix's largest groups, whatever the seed and the weights."""

    def __init__(self, mixture: Mixture, length: int, most: int) -> None:
        streams = {group: stream for group, stream in mixture.validation().items() if most and stream.size > 1}
        largest = sorted(streams, key=lambda group: -streams[group].size)[:VALIDATED_GROUPS]
        self.streams = {group: streams[group] for group in sorted(largest)}
        self.length = length
        self.most = most

    def interval(self, phases: list[Phase]) -> int:
        """Steps between measurements."""
        steps = sum(phase.steps for phase in phases)
        trained = sum(phase.tokens for phase in phases)
        tokens = sum(min(self.most, stream.size) for stream in self.streams.values())
        return max(1, steps // VALIDATIONS, TRAINED_FOR_EACH_VALIDATED * tokens * steps // trained)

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
