"""TensorBoard and W&B, for pretraining and post-training alike."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout
from importlib.util import find_spec
from pathlib import Path

from ..core.errors import UserError

Track = Callable[[int, dict[str, float]], None]


def check_trackers(trackers: Sequence[str]) -> None:
    for name in {"tensorboard", "wandb"}.intersection(trackers):
        if not find_spec(name):
            raise UserError(f"Reporting to {name} takes that package: pip install {name}")


@contextmanager
def reporting(trackers: Sequence[str]) -> Iterator[None]:
    """W&B would go on with one run through all the stages of a process."""
    if "wandb" not in trackers:
        yield
        return
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    import wandb

    try:
        # The trainer prints notes about W&B, and stdout is for the result.
        with redirect_stdout(sys.stderr):
            yield
    finally:
        wandb.finish()


@contextmanager
def tracking(trackers: Sequence[str], draft: Path, first_step: int) -> Iterator[Track]:
    """For a loop of our own, with the folder, the project and the run's name that transformers' trainers get."""
    board = run = None
    with reporting(trackers), ExitStack() as stack:
        if "tensorboard" in trackers:
            from torch.utils.tensorboard import SummaryWriter

            board = stack.enter_context(SummaryWriter(str(draft / "logs"), purge_step=first_step))
        if "wandb" in trackers:
            import wandb

            name = "-".join(draft.with_suffix("").parts[-2:])
            run = wandb.init(project=os.environ.get("WANDB_PROJECT", "huggingface"), name=name)
            run.define_metric("*", step_metric="train/global_step")

        def track(step: int, values: dict[str, float]) -> None:
            if board:
                for name, value in values.items():
                    board.add_scalar(name, value, step)
            if run:
                run.log(values | {"train/global_step": step})

        yield track
