"""A model on several ranks: copied to each (DDP) or split among them (FSDP)."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

from torch import Tensor
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor
from torch.nn.parallel import DistributedDataParallel
from torch.utils._pytree import tree_map_only

from ..hardware import Hardware


def place(model: Any, hardware: Hardware, sharded: bool) -> Any:
    """Put the model on the device, and return what to call for a training pass."""
    if sharded:
        mesh = init_device_mesh(hardware.device, (hardware.size,))
        blocks = [layer for layer in model.modules() if type(layer).__name__ in model._no_split_modules]
        for block in [*reversed(blocks), model]:
            fully_shard(block, mesh=mesh)
        return model
    model.to(hardware.device)
    if hardware.size == 1:
        return model
    # A vision tower, or an expert that no token chose, gets no gradient.
    idle = bool(model.config.sub_configs) or any("expert" in name for name, _ in model.named_parameters())
    return DistributedDataParallel(model, find_unused_parameters=idle, gradient_as_bucket_view=True)


def syncing(model: Any, now: bool) -> AbstractContextManager[Any]:
    """DDP adds up gradients after a step's last pass. FSDP does after each, so that they too stay split."""
    return model.no_sync() if isinstance(model, DistributedDataParallel) and not now else nullcontext()


def gathered(state: Any, hardware: Hardware) -> Any:
    """Every rank calls this, and the first gets the whole of each split tensor. Tied tensors stay tied."""
    seen: dict[int, Tensor | None] = {}

    def gather(part: DTensor) -> Tensor | None:
        if id(part) not in seen:
            whole = part.full_tensor().detach()
            seen[id(part)] = whole.cpu() if hardware.rank == 0 else None
        return seen[id(part)]

    return tree_map_only(DTensor, gather, state)
