"""What one stage of pretraining is given, and the model that it begins with."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from transformers import LlamaConfig

from ...core.artifacts import Draft
from ...core.mix import Mixture
from ...core.recipe.pretrain import Pretrain
from ...core.schedule import Phase
from ..parallel.layout import Degrees
from .checkpoints import read_place, read_tensors
from .llama import llama_config, stretch
from .state import State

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
