"""When a trainer saves, and which of its checkpoints are kept."""

import shutil
import time
from pathlib import Path
from typing import Any

from transformers import TrainerCallback

from ..hardware import Hardware
from ..ranks import counting, everyones


def whole_checkpoints(folder: Path) -> list[Path]:
    return sorted(folder.glob("whole-*"))


def discard(checkpoint: Path) -> None:
    """Renamed first, since half of one must not pass for whole."""
    shutil.rmtree(doomed := checkpoint.with_name("discarded"), ignore_errors=True)
    shutil.rmtree(checkpoint.rename(doomed))


class Supervisor(TrainerCallback):
    """Shows progress, and keeps a checkpoint until a step from the next one has gone well."""

    def __init__(self, folder: Path, hardware: Hardware, validate: bool) -> None:
        self.folder, self.hardware, self.validate, self.saved = folder, hardware, validate, time.monotonic()

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.update = counting("steps", state.max_steps)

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
