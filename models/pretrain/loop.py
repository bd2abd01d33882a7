"""One stage of pretraining, from its first step or its last checkpoint to a saved model."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import AutoConfig, AutoTokenizer, LlamaForCausalLM

from ...core.artifacts import Artifact, Draft, Outcome, Source
from ...core.errors import UserError
from ...core.jsonl import write_jsonl
from ...core.mix import Mixture, Sequences
from ...core.progress import counting
from ...core.recipe.pretrain import Pretrain
from ...core.schedule import Phase, learning_rate
from ...core.storage import local_copy
from ..folders import save_model
from ..hardware import Hardware
from .llama import llama_config, scored, stretch, summed_loss
from .state import State

VALIDATION_TOKENS, VALIDATED_GROUPS = 262_144, 64
STATE = "optimizer.safetensors"


@dataclass
class Stage:
    name: str
    config: Pretrain
    phases: dict[str, list[Phase]]
    tokens: Source
    mixes: dict[str, Artifact]
    earlier: Artifact | None
    seed: int
    hardware: Hardware

    def __post_init__(self) -> None:
        self.steps = {name: sum(phase.steps for phase in phases) for name, phases in self.phases.items()}
        self.first = sum(list(self.steps.values())[: list(self.steps).index(self.name)])
        self.folder = local_copy(self.tokens.path)

    def mixture(self, phase: Phase) -> Mixture:
        return Mixture(self.mixes[phase.mix].path, self.folder, self.seed)

    def run(self, draft: Draft) -> Outcome:
        tokenizer = AutoTokenizer.from_pretrained(self.folder / "tokenizer")
        state = State(self.load_model(tokenizer), self.config.optimizer)
        checkpoint, saved = draft.scratch / "checkpoint.safetensors", time.monotonic()
        if checkpoint.exists():
            state.load(checkpoint)
        elif self.earlier:
            state.load(self.earlier.path / STATE)
        update = counting("steps", self.steps[self.name])
        place, cursors, start = state.place, state.place.cursors, self.first
        for phase in self.phases[self.name]:
            data = self.mixture(phase).sequences(phase.length, cursors)
            while place.step < start + phase.steps:
                loss = self.step(state, phase, *data.batch(place.step - start, phase.sequences))
                update(place.step - self.first, f"loss {loss:.3f}")
                if time.monotonic() - saved >= self.hardware.checkpoint_seconds:
                    state.save(checkpoint, weights=True)
                    saved = time.monotonic()
            cursors, start = data.cursors(phase.steps * phase.sequences), start + phase.steps
        return self.finish(draft, state, cursors, tokenizer)

    def load_model(self, tokenizer: Any) -> Any:
        model: Any
        if self.earlier:
            config = AutoConfig.from_pretrained(self.earlier.model.path)
            if self.name == "long_context" and self.config.long_context:
                stretch(config, self.config.long_context)
            model = LlamaForCausalLM.from_pretrained(self.earlier.model.path, config=config, dtype=torch.float32)
        else:
            torch.manual_seed(self.seed)
            ids = {"bos_token_id": tokenizer.bos_token_id, "eos_token_id": tokenizer.eos_token_id}
            length = max(phase.length for phase in self.phases["initial"])
            model = LlamaForCausalLM(llama_config(self.config.model, len(tokenizer), length, **ids))
        return model.to(self.hardware.device).train()

    def step(self, state: State, phase: Phase, tokens: np.ndarray, positions: np.ndarray) -> float:
        place, rate = state.place, learning_rate(self.config, self.steps, state.place.step)
        targets = max(1, int(scored(torch.from_numpy(positions)).sum()))
        loss = torch.zeros((), device=self.hardware.device)
        for part in self.micro_batches(state.model, tokens, positions):
            with self.hardware.autocast():
                share = summed_loss(state.model, *part) / targets
            share.backward()
            loss += share.detach()
        norm = torch.nn.utils.clip_grad_norm_(state.model.parameters(), self.config.optimizer.max_gradient_norm)
        if not math.isfinite(loss.item() + norm.item()):
            raise UserError(f"Pretraining diverged at step {place.step + 1}. Lower pretrain.optimizer.peak_rate.")
        for group in state.optimizer.param_groups:
            group["lr"] = rate
        state.optimizer.step()
        state.optimizer.zero_grad()
        place.step, place.tokens = place.step + 1, place.tokens + phase.sequences * phase.length
        entry = {"step": place.step, "tokens": place.tokens, "length": phase.length, "learning_rate": rate}
        place.log.append(entry | {"loss": loss.item(), "gradient_norm": norm.item()})
        if self.name == "annealing" and self.config.annealing:
            due = (place.step - self.first) * self.config.annealing.checkpoints // phase.steps
            if due > (place.step - self.first - 1) * self.config.annealing.checkpoints // phase.steps:
                state.add_to_average()
        return loss.item()

    def micro_batches(self, model: Any, tokens: np.ndarray, positions: np.ndarray) -> Iterator[tuple[Tensor, Tensor]]:
        rows = max(1, self.hardware.pass_tokens(model) // (tokens.shape[1] - 1))
        parts = (torch.from_numpy(array).to(self.hardware.device).split(rows) for array in (tokens, positions))
        return zip(*parts, strict=True)

    @torch.no_grad()
    def validate(self, model: Any) -> dict[str, float]:
        """The loss on each group's held-out documents, always at the initial stage's length."""
        losses = {}
        streams = self.mixture(self.phases[self.name][-1]).validation()
        for group in sorted(sorted(streams, key=lambda group: -streams[group].size)[:VALIDATED_GROUPS]):
            stream = streams[group]
            length = min(self.phases["initial"][-1].length, stream.size - 1)
            count = max(1, min(stream.size - 1, VALIDATION_TOKENS) // length)
            tokens, positions = Sequences([[(1, stream)]], length, {}).read(0, count)
            with self.hardware.autocast():
                total = sum(summed_loss(model, *part).item() for part in self.micro_batches(model, tokens, positions))
            losses[group] = total / max(1, int(scored(torch.from_numpy(positions)).sum()))
        return losses

    def finish(self, draft: Draft, state: State, cursors: dict[str, int], tokenizer: Any) -> Outcome:
        state.take_average()
        place, log = state.place, state.place.log
        write_jsonl(draft.path / "log.jsonl", log)
        last = log[-max(20, len(log) // 20) :]
        metrics = {
            "stage": self.name,
            "parameters": state.model.num_parameters(),
            "steps": len(log),
            "tokens": sum(phase.tokens for phase in self.phases[self.name]),
            "length": log[-1]["length"],
            "first_loss": log[0]["loss"],
            "loss": sum(entry["loss"] for entry in last) / len(last),
            "validation_loss": self.validate(state.model),
            "checkpoints_averaged": place.averaged,
        }
        place.cursors, place.log = cursors, []
        if self.name != "annealing":
            state.save(draft.path / STATE, weights=False)
        title = f"Base model, after the {self.name.replace('_', '-')} stage of pretraining"
        save_model(state.model, tokenizer, draft.path / "model", title)
        return {"metrics": metrics}
