"""Estimates of what fits on a device. If one is too bold, `spread` starts again with less."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import psutil

from ..core.allocator import keep_freed_memory, return_freed_memory
from .hardware import Hardware

# Larger passes are no faster on a GPU. On a CPU they are slower, once a layer's activations outgrow the cache.
GPU_PASS_TOKENS, CPU_PASS_VALUES = 16384, 1 << 20
# A weight that is trained also has a gradient and Adam's two moments.
TRAINED_BYTES = 12
WORTH_COLLECTING_BYTES = 100 << 20


class Plan(NamedTuple):
    sharded: bool
    checkpointing: bool
    pass_tokens: int


def weight_bytes(model: Any) -> int:
    return sum(weight.nbytes for weight in model.parameters())


def trained_values(model: Any) -> int:
    return sum(weight.numel() for weight in model.parameters() if weight.requires_grad)


def activation_bytes(model: Any, hardware: Hardware) -> tuple[int, int]:
    """For one token: what a layer keeps for the backward pass, and what the logits take."""
    config, value = model.config.get_text_config(), hardware.dtype.itemsize
    inner = getattr(config, "intermediate_size", None)
    inner = inner if isinstance(inner, int) else 4 * config.hidden_size
    logits = 3 * value * config.vocab_size if model.can_generate() else 0
    return 4 * 5 * config.hidden_size + value * (8 * config.hidden_size + 4 * inner), logits


def fitting(model: Any, hardware: Hardware, tokens: int) -> int:
    width = model.config.get_text_config().hidden_size
    best = max(1024, CPU_PASS_VALUES // width) if hardware.device == "cpu" else GPU_PASS_TOKENS
    return max(1, (hardware.micro_batch_tokens or min(tokens, best)) // hardware.thrift)


def plan_training(model: Any, hardware: Hardware, longest: int) -> Plan:
    """Activations are recomputed only if the `longest` example would not fit otherwise."""
    config = model.config.get_text_config()
    state = weight_bytes(model) + TRAINED_BYTES * trained_values(model)
    crowded = state * hardware.thrift > hardware.capacity // 2
    sharded = hardware.size > 1 and (crowded if hardware.sharding == "auto" else hardware.sharding == "fsdp")
    # Autocast keeps a copy of each matrix until the backward pass.
    copies = 2 * trained_values(model) if hardware.precision == "bf16" else 0
    free = max(0, hardware.capacity - state // (hardware.size if sharded else 1) - copies)
    layer, logits = activation_bytes(model, hardware)
    tokens = free // (config.num_hidden_layers * layer + logits)
    checkpointing = hardware.activation_checkpointing
    if checkpointing is None:
        cramped = min(tokens, GPU_PASS_TOKENS) // hardware.thrift if hardware.thrift > 1 else tokens
        checkpointing = cramped < longest and model.supports_gradient_checkpointing
    if checkpointing:
        tokens = free // (4 * config.num_hidden_layers * config.hidden_size + 2 * layer + logits)
    return Plan(sharded, checkpointing, fitting(model, hardware, tokens))


def inference_tokens(model: Any, hardware: Hardware) -> int:
    free = (hardware.capacity - weight_bytes(model)) // 4
    return fitting(model, hardware, free // sum(activation_bytes(model, hardware)))


def cache_bytes(model: Any, hardware: Hardware) -> int:
    if hardware.cache_gigabytes:
        return int(hardware.cache_gigabytes * 1e9) // hardware.thrift
    return max(0, 2 * (hardware.capacity - weight_bytes(model)) // 3) // hardware.thrift


class CycleCollector:
    """A trainer refers to itself, so its model outlives it. Looking for cycles takes as long as a small stage."""

    def __init__(self) -> None:
        self.settled = psutil.Process().memory_info().rss

    def collect_if_grown(self) -> None:
        if psutil.Process().memory_info().rss - self.settled > WORTH_COLLECTING_BYTES:
            gc.collect()
            return_freed_memory()
            self.settled = psutil.Process().memory_info().rss


cycle_collector = cache(CycleCollector)


@contextmanager
def keeping_freed_memory(hardware: Hardware) -> Iterator[None]:
    """Between the passes of a model on a CPU."""
    if hardware.device != "cpu":
        yield
        return
    keep_freed_memory(1 << 29, -1)
    collector = cycle_collector()
    try:
        yield
    finally:
        return_freed_memory()
        collector.collect_if_grown()
