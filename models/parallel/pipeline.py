"""Run a rank's stages by one of torch's pipeline schedules."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, distributed
from torch.distributed.pipelining import PipelineStage, Schedule1F1B, ScheduleInterleaved1F1B

from .mesh import Mesh


class Pipeline:
    """For one count and size of passes. Its last stage returns the loss itself."""

    def __init__(self, parts: Sequence[Any], mesh: Mesh, passes: int, tokens: int, width: int, dtype: Any) -> None:
        self.passes = passes
        self.first = mesh.pipeline == 0
        degrees = mesh.degrees
        # With the shapes given, torch does not run the stages to find them.
        with torch.device("meta"):
            hidden = torch.empty(1, tokens // degrees.tensor, width, dtype=dtype, requires_grad=True)
            ends = [torch.empty(1, tokens, dtype=torch.int64), *[hidden] * (degrees.stages - 1), torch.empty(1)]
        device = next(parts[0].parameters()).device
        group = mesh.work.get_group("pipeline")
        stages: list[Any] = [
            PipelineStage(part, part.stage, degrees.stages, device, ends[part.stage], ends[part.stage + 1], group=group)
            for part in parts
        ]
        options: dict[str, Any] = {"loss_fn": lambda loss, _: loss, "scale_grads": False}
        self.schedule: Any = (
            ScheduleInterleaved1F1B(stages, passes, **options)
            if degrees.interleave > 1
            else Schedule1F1B(stages[0], passes, **options)
        )

    def run(self, tokens: Sequence[Tensor], learning: bool) -> None:
        inputs = [torch.cat(list(tokens))] if self.first else []
        run = self.schedule.step if learning else self.schedule.eval
        run(*inputs, target=torch.empty(self.passes), return_outputs=False)


def add_from_other_end(gradient: Tensor, mesh: Mesh) -> None:
    """Tied embeddings stand in the first stage and in the last. With equal gradients, they stay equal."""
    group = mesh.work.get_group("pipeline")
    other = mesh.degrees.pipeline - 1 - mesh.pipeline
    theirs = torch.empty_like(gradient)
    send = distributed.P2POp(distributed.isend, gradient, group=group, group_peer=other)
    receive = distributed.P2POp(distributed.irecv, theirs, group=group, group_peer=other)
    for work in distributed.batch_isend_irecv([send, receive]):
        work.wait()
    gradient += theirs
