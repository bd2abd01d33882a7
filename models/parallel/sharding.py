"""Split a stage's matrices among tensor ranks, and shard what each then has with FSDP2."""

from typing import Any

import torch
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import FSDPModule, MixedPrecisionPolicy, fully_shard
from torch.distributed.tensor import Replicate, Shard
from torch.distributed.tensor.parallel import (
    ColwiseParallel,
    ParallelStyle,
    PrepareModuleInput,
    RowwiseParallel,
    SequenceParallel,
    parallelize_module,
)

from ..hardware import Hardware

TOKENS = Shard(1)


def split_matrices(part: Any, mesh: DeviceMesh) -> None:
    """Megatron's plan. Between the matrices, each rank keeps a share of the tokens."""
    layer: dict[str, ParallelStyle] = {
        "input_layernorm": SequenceParallel(),
        "self_attn": PrepareModuleInput(
            input_kwarg_layouts={"hidden_states": TOKENS}, desired_input_kwarg_layouts={"hidden_states": Replicate()}
        ),
        **{f"self_attn.{name}_proj": ColwiseParallel() for name in "qkv"},
        "self_attn.o_proj": RowwiseParallel(output_layouts=TOKENS),
        "post_attention_layernorm": SequenceParallel(),
        "mlp": PrepareModuleInput(input_layouts=(TOKENS,), desired_input_layouts=(Replicate(),)),
        **{f"mlp.{name}_proj": ColwiseParallel() for name in ("gate", "up")},
        "mlp.down_proj": RowwiseParallel(output_layouts=TOKENS),
    }
    ends: dict[str, ParallelStyle] = {
        "embed_tokens": RowwiseParallel(input_layouts=Replicate(), output_layouts=TOKENS),
        "norm": SequenceParallel(use_local_output=True),
        "lm_head": ColwiseParallel(),
    }
    for block in part.layers.values():
        parallelize_module(block, mesh, layer)
    parallelize_module(part, mesh, {name: style for name, style in ends.items() if getattr(part, name) is not None})


def shard_weights(part: Any, mesh: DeviceMesh, hardware: Hardware) -> None:
    policy = MixedPrecisionPolicy(hardware.dtype, torch.float32, cast_forward_inputs=False)
    for module in [*part.layers.values(), part]:
        reshard = hardware.parallel.reshard and module is not part
        sharded = fully_shard(module, mesh=mesh, mp_policy=policy, reshard_after_forward=reshard)
        # Each pass's loss is already its share of the whole batch's.
        sharded.set_gradient_divide_factor(1)
        sharded.set_force_sum_reduction_for_comms(True)


def release(part: Any) -> None:
    """With no backward pass to follow, FSDP would keep the weights gathered, and miss a change to them."""
    for module in part.modules():
        if isinstance(module, FSDPModule):
            module.reshard()
