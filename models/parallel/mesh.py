"""Where a rank stands among the others, and what they tell each other."""

import math
from functools import cache
from typing import Any

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor, distributed
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor

from ..hardware import Hardware
from .layout import Degrees


@cache
def device_meshes(world: object, device: str, sizes: tuple[int, ...]) -> tuple[DeviceMesh, DeviceMesh]:
    """Once for each `world` of ranks, since their groups are never freed."""
    grid = torch.arange(math.prod(sizes)).view(sizes)
    work = DeviceMesh(device, grid, mesh_dim_names=("data", "pipeline", "context", "tensor"))
    # Context ranks see different tokens, as data ranks do, so weights are sharded over both.
    return work, DeviceMesh(device, grid.transpose(0, 1).flatten(1, 2), mesh_dim_names=("stage", "shard", "matrix"))


class Mesh:
    """Tensor ranks are neighbours, since they talk the most. Then come context, pipeline and data."""

    def __init__(self, degrees: Degrees, hardware: Hardware) -> None:
        self.degrees = degrees
        self.device = hardware.device
        self.leads = hardware.rank == 0
        sizes = (degrees.data, degrees.pipeline, degrees.context, degrees.tensor)
        self.data, self.pipeline, self.context, self.tensor = map(int, np.unravel_index(hardware.rank, sizes))
        self.split = degrees.ranks > 1
        if self.split:
            self.work, self.weights = device_meshes(distributed.group.WORLD, self.device, sizes)

    def total(self, values: npt.ArrayLike) -> np.ndarray:
        """The sum over all ranks. It also waits for them."""
        own = np.asarray(values, np.float64)
        if not self.split:
            return own
        shared = torch.tensor(own, device=self.device)
        distributed.all_reduce(shared)
        return shared.cpu().numpy()


def gather(part: Tensor, mesh: DeviceMesh) -> Tensor:
    """All ranks' parts, end to end. The backward pass adds up their gradients, and scatters them."""
    whole = DTensor.from_local(part, mesh, [Shard(0)], run_check=False).redistribute(placements=[Replicate()])
    return whole.to_local(grad_placements=[Partial()])


def local(tensor: Tensor) -> Tensor:
    return tensor.to_local() if isinstance(tensor, DTensor) else tensor


def split_like(weight: Tensor, value: Any) -> Any:
    """This rank's share of a value that belongs to the weight."""
    if not (torch.is_tensor(value) and value.shape == weight.shape):
        return value
    if isinstance(weight, DTensor):
        return distribute_tensor(value, weight.device_mesh, weight.placements, src_data_rank=None)
    return value.to(weight.device)
