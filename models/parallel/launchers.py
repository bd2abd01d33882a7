"""Ranks that `torchrun` or `srun` has started. The first runs the command, and hands its jobs to the others."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

from ...core.errors import UserError
from ..hardware import Hardware

VARIABLES = (("RANK", "WORLD_SIZE", "LOCAL_RANK"), ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID"))
# The others wait while the first rank makes the mixes or writes a model. If it dies, they hear of it at once.
PATIENCE = timedelta(days=7)
# Ranks begin far apart when each has its own layers to initialise or read.
TIMEOUT = timedelta(minutes=30)


class Together(BaseException):
    """Marks an error that every rank of a job raises at the same point, which leaves them able to talk."""


@dataclass
class Launch:
    rank: int
    size: int
    line: Any
    in_step: bool = True

    def tell(self, message: Any = None) -> Any:
        from torch import distributed

        messages = [message]
        distributed.broadcast_object_list(messages, 0, self.line)
        return messages[0]

    def run(self, job: Any, hardware: Hardware) -> Any:
        import torch

        from ..ranks import perform

        if self.rank == 0:
            self.tell((job, hardware))
        gc.collect()  # FSDP's modules refer to each other, and hold the last job's memory.
        try:
            return perform(job, replace(hardware, rank=self.rank))
        except torch.OutOfMemoryError:
            self.in_step = False
            raise UserError(
                f"Rank {self.rank} ran out of memory. Lower engine.device_gigabytes, which makes passes smaller, "
                "or raise the degrees in engine.parallel."
            ) from None
        except BaseException as error:
            self.in_step = isinstance(error, Together)
            raise

    def follow(self) -> None:
        while order := self.tell():
            with suppress(Together):  # The first rank reports it.
                self.run(*order)


current: Launch | None = None


def place_in_launch() -> tuple[int, int, int] | None:
    """The rank, the number of ranks, and the rank on this host."""
    for names in VARIABLES:
        if all(os.environ.get(name, "").isdigit() for name in names):
            rank, size, local = (int(os.environ[name]) for name in names)
            return (rank, size, local) if size > 1 else None
    return None


@contextmanager
def joining() -> Iterator[bool]:
    """Yield whether this process is to run the command. Any other has done its share by then."""
    global current
    if not (place := place_in_launch()):
        yield True
        return
    import torch
    from torch import distributed

    rank, size, local = place
    if not os.environ.get("MASTER_ADDR"):
        raise UserError(f"This is one of {size} ranks, which meet at the first one's host. Name it in MASTER_ADDR.")
    os.environ.setdefault("MASTER_PORT", "29500")
    if gpus := torch.cuda.device_count():
        torch.cuda.set_device(local % gpus)
    distributed.init_process_group(
        "cpu:gloo,cuda:nccl" if gpus else "gloo", timeout=TIMEOUT, rank=rank, world_size=size
    )
    launch = current = Launch(rank, size, distributed.new_group(backend="gloo", timeout=PATIENCE))
    try:
        if rank:
            launch.follow()
        yield not rank
    finally:
        current = None
        if launch.in_step:
            if rank == 0:
                launch.tell(None)
            distributed.destroy_process_group()
