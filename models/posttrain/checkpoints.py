"""What a trainer saves and when, and which of its checkpoints are kept."""

import json
import shutil
import time
from pathlib import Path
from typing import Any

import torch
from transformers import TrainerCallback

from ...core.artifacts import Draft
from ..hardware import Hardware
from ..parallel.mesh import split_like
from ..ranks import counting, everyones
from .parallel import gathered

LOG = "log.jsonl"


def latest_checkpoint(folder: Path) -> Path | None:
    return max(whole_checkpoints(folder), default=None)


def whole_checkpoints(folder: Path) -> list[Path]:
    return sorted(folder.glob("whole-*"))


def discard(checkpoint: Path) -> None:
    """Renamed first, since half of one must not pass for whole."""
    shutil.rmtree(doomed := checkpoint.with_name("discarded"), ignore_errors=True)
    shutil.rmtree(checkpoint.rename(doomed))


class Supervisor(TrainerCallback):
    """Shows progress, logs the loss, and keeps a checkpoint until a step from the next one has gone well."""

    def __init__(self, draft: Draft, hardware: Hardware, validate: bool) -> None:
        self.folder, self.log = draft.scratch, draft.path / LOG
        self.hardware, self.validate = hardware, validate
        self.saved = time.monotonic()

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.update = counting("steps", state.max_steps)
        self.write_log(state.log_history, "w")

    def on_log(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.write_log(state.log_history[-1:], "a")

    def write_log(self, entries: list[dict[str, Any]], mode: str) -> None:
        if self.hardware.rank == 0:
            with self.log.open(mode, encoding="utf-8") as file:
                for entry in entries:
                    if "loss" in entry:
                        print(json.dumps({"step": entry["step"], "loss": entry["loss"]}), file=file)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        loss = next((entry["loss"] for entry in reversed(state.log_history) if "loss" in entry), None)
        self.update(state.global_step, "" if loss is None else f"loss {loss:.3f}")
        if self.hardware.rank == 0:
            for older in whole_checkpoints(self.folder)[:-1]:
                discard(older)
        last = state.global_step >= state.max_steps
        due = everyones(time.monotonic() - self.saved >= self.hardware.checkpoint_seconds, self.hardware)[0]
        control.should_save = due and not last
        control.should_log |= last
        control.should_evaluate |= last and self.validate

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if self.hardware.rank == 0:
            (self.folder / "partial").rename(self.folder / f"whole-{state.global_step:012}")
        self.saved = time.monotonic()

    def last_good(self, step: int) -> Path | None:
        """Drop the checkpoint of this step, whose weights have just failed."""
        kept = whole_checkpoints(self.folder)
        failed = [checkpoint for checkpoint in kept if int(checkpoint.name.removeprefix("whole-")) == step]
        everyones(None, self.hardware)
        if failed and self.hardware.rank == 0:
            discard(failed[0])
        everyones(None, self.hardware)
        return max(set(kept) - set(failed), default=None)


class Checkpointing:
    """Takes the place of the trainer's own saving and loading, which know nothing of our ranks."""

    learner: Any
    supervisor: Supervisor
    hardware: Hardware
    state: Any
    optimizer: Any
    lr_scheduler: Any

    def moving_parts(self) -> dict[str, Any]:
        """What a checkpoint holds beside the model."""
        return {"optimizer": self.optimizer.state_dict(), "scheduler": self.lr_scheduler.state_dict()}

    def restore_parts(self, parts: dict[str, Any]) -> None:
        weights = [weight for group in self.optimizer.param_groups for weight in group["params"]]
        for index, state in parts["optimizer"]["state"].items():
            state.update({name: split_like(weights[index], value) for name, value in state.items()})
        self.optimizer.load_state_dict(parts["optimizer"])
        self.lr_scheduler.load_state_dict(parts["scheduler"])

    def _save_checkpoint(self, *_: Any) -> None:
        """Whole tensors, so that any number of ranks can go on from them."""
        folder = self.supervisor.folder / "partial"
        if self.hardware.rank == 0:
            shutil.rmtree(folder, ignore_errors=True)
        self.learner.save(folder, "A checkpoint", self.hardware)
        parts = gathered(self.moving_parts(), self.hardware)
        if self.hardware.rank == 0:
            torch.save(parts, folder / "optimizer.pt")
            self.state.save_to_json(str(folder / "trainer_state.json"))

    def _load_from_checkpoint(self, *_: Any) -> None:
        """The model came from there."""

    def _load_optimizer_and_scheduler(self, checkpoint: Any) -> None:
        self.restore_parts(torch.load(Path(checkpoint, "optimizer.pt"), map_location="cpu", weights_only=True))
