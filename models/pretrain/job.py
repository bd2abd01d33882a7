"""What one stage of pretraining is given, the model that it begins with, and its sums."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any

from transformers import LlamaConfig

from ...core.artifacts import Draft
from ...core.mix import Mixture
from ...core.recipe.pretrain import Pretrain
from ...core.recipe.shape import Shape
from ...core.schedule import Phase
from ..parallel.layout import Degrees
from .checkpoints import read_place, read_tensors
from .journal import LOG
from .llama import llama_config, stretch
from .state import Place, State

STATE = "state"


@dataclass(frozen=True)
class Job:
    name: str
    config: Pretrain
    stages: dict[str, list[Phase]]
    tokens: Path
    mixes: dict[str, Path]
    model: Path | None
    """The folder of the weights to begin with."""
    earlier: Path | None
    """The stage before, whose optimizer and place in the data carry on."""
    seed: int
    degrees: Degrees
    draft: Draft

    @property
    def phases(self) -> list[Phase]:
        return self.stages[self.name]

    def mixture(self, phase: Phase) -> Mixture:
        return Mixture(self.mixes[phase.mix], self.tokens, self.seed)

    def config_before(self, tokenizer: Any) -> Any:
        if self.model:
            return LlamaConfig.from_pretrained(self.model)
        ids = {"bos_token_id": tokenizer.bos_token_id, "eos_token_id": tokenizer.eos_token_id}
        return llama_config(self.config.model, len(tokenizer), max(phase.length for phase in self.phases), **ids)

    def config_after(self, tokenizer: Any) -> Any:
        config = self.config_before(tokenizer)
        if self.name == "long_context" and self.config.long_context:
            stretch(config, self.config.long_context)
        config.max_position_embeddings = max(config.max_position_embeddings, *(own.length for own in self.phases))
        return config

    def begin(self, state: State, config: Any) -> None:
        if self.model:
            read_tensors(self.model, state.weights)
        else:
            state.initialise(self.seed, config.initializer_range)
        if self.earlier:
            read_tensors(self.earlier / STATE, state.moments())
            state.place = read_place(self.earlier / STATE).next_stage()

    def tokens_left(self, place: Place) -> int:
        """Of all of pretraining, if no gate passes early."""
        stages = list(self.stages.values())[list(self.stages).index(self.name) :]
        present, *coming = [phase for stage in stages for phase in stage][len(place.taken) - 1 :]
        return sum(phase.tokens for phase in [replace(present, steps=present.steps - place.taken[-1]), *coming])

    def summary(self, place: Place, shape: Shape, vocabulary: int) -> dict[str, Any]:
        """Nothing in it depends on the clock."""
        with (self.draft.path / LOG).open("rb") as log:
            losses = [json.loads(line)["loss"] for line in log]
        done = [replace(phase, steps=steps) for phase, steps in zip(self.phases, place.taken, strict=False)]
        return {
            "stage": self.name,
            "parameters": shape.parameters(vocabulary),
            "steps": place.step - place.began,
            "tokens": sum(phase.tokens for phase in done),
            "flops": sum(phase.tokens * shape.flops_per_token(vocabulary, phase.length) for phase in done),
            "length": done[-1].length,
            "first_loss": losses[0],
            "loss": fmean(losses[-max(20, len(losses) // 20) :]),
            "checkpoints_averaged": place.averaged,
        }
