"""A training stage on one rank: encode, load or resume, fit, and save a stock model."""

import shutil
from pathlib import Path
from typing import Any, NamedTuple

import torch

from ...core.artifacts import Draft, Outcome, Source
from ...core.dialogs import Row
from ...core.errors import UserError
from ...core.recipe.training import Training
from ..folders import Loaded, context_of, load_format, save_model
from ..hardware import Hardware
from ..probe import shares_prefixes
from .arguments import trl_config
from .checkpoints import latest_checkpoint
from .encoding import Examples
from .parallel import gathered


class Job(NamedTuple):
    draft: Draft
    start: Source
    rows: list[Row]
    checks: list[Row]
    config: Training
    seed: int
    artifacts: Path
    """Where results that other runs can use are kept."""


class Learner(NamedTuple):
    """The model in training."""

    loaded: Loaded
    adapters: Any = None

    def save(self, folder: Path, title: str, hardware: Hardware) -> None:
        """As `model/`, or as PEFT's `adapter/`. Every rank calls this."""
        state = (self.adapters or self.loaded.model).state_dict(keep_vars=True)
        weights = gathered({n: w for n, w in state.items() if w.requires_grad or not self.adapters}, hardware)
        if hardware.rank:
            return
        weights = {name: weight.detach() for name, weight in weights.items()}
        if self.adapters:
            self.adapters.save_pretrained(folder / "adapter", state_dict=weights, save_embedding_layers=False)
        else:
            save_model(self.loaded.model, self.loaded.format.tokenizer, folder / "model", title, weights)


def encode(kind: Any, job: Job) -> tuple[Examples, Examples]:
    format = load_format(job.start)
    limit = min(job.config.max_length, context_of(job.start))
    examples = kind.encode(format, job.rows, limit, job.config)
    held_out = kind.encode(format, job.checks, limit, None)
    examples.require(f"{kind.stage} has nothing to train on")
    return examples, held_out


def restore(kind: Any, job: Job, hardware: Hardware) -> Learner:
    """On the CPU, since it may have to be split before it fits on the device."""
    torch.manual_seed(job.seed)
    latest, lora = latest_checkpoint(job.draft.scratch), job.config.lora
    loaded = kind.load(Source(str(latest / "model"), "") if latest and not lora else job.start)
    shares_prefixes(loaded.model)
    if not lora:
        return Learner(loaded)
    from .adapters import add_adapters, load_adapters, shrink_frozen

    adapters = load_adapters(loaded.model, latest / "adapter") if latest else add_adapters(loaded, lora)
    shrink_frozen(loaded.model, hardware.dtype)
    return Learner(loaded, adapters)


def prepare_trainer(kind: Any, job: Job, hardware: Hardware, learner: Learner | None = None) -> Any:
    """What can be wrong with the data or the settings is found before the weights are read."""
    examples, held_out = encode(kind, job)
    arguments = trl_config(kind.arguments, job.config, len(examples.trees), job.seed, hardware, job.draft.scratch)
    if not held_out.trees and (arguments.eval_strategy != "no" or arguments.eval_on_start):
        raise UserError("trl.eval_strategy and trl.eval_on_start need held-out rows. Give some with --eval.")
    try:
        return kind(learner or restore(kind, job, hardware), examples, held_out, arguments, job, hardware)
    except ValueError as error:
        if not job.config.trl.model_extra:
            raise
        raise UserError(f"TRL refuses the stage's options: {error}") from None


def train(kind: Any, job: Job, hardware: Hardware) -> Outcome:
    """`kind` is the trainer's class."""
    trainer = prepare_trainer(kind, job, hardware)
    outcome, folder = trainer.fit(), job.draft.path
    trainer.learner.save(folder, kind.title, hardware)
    del trainer
    if job.config.lora and hardware.rank == 0:
        from .adapters import load_adapters

        torch.manual_seed(job.seed)
        model, format = kind.load(job.start)
        merged = load_adapters(model, folder / "adapter").merge_and_unload()
        save_model(merged, format.tokenizer, folder / "model", kind.title)
        if format.taught:  # The base model lacks tokens that the adapter needs.
            shutil.rmtree(folder / "adapter")
    return outcome
