"""Where a transformer scores, and in what arithmetic."""

import platform

import torch

from ...core.devices import device_among
from ...core.recipe.schema import Engine

# One process cannot tokenise as fast as a GPU scores, and one for each core would fill its memory.
PROCESSES_PER_GPU = 4


def choose_arithmetic(engine: Engine) -> tuple[str, str]:
    """The device and the precision. Workers on other machines may have a GPU that this one lacks."""
    present = [name for name, backend in (("cuda", torch.cuda), ("mps", torch.mps)) if backend.is_available()]
    unchecked = engine.elsewhere and engine.device != "auto"
    device = engine.device if unchecked else device_among(engine.device, present)
    if engine.precision != "auto":
        return device, engine.precision
    if device == "cuda":
        return device, "bf16" if device not in present or torch.cuda.is_bf16_supported(False) else "fp32"
    return device, "int8" if device == "cpu" and platform.machine().lower() in ("x86_64", "amd64") else "fp32"


def lanes(device: str, engine: Engine) -> list[str]:
    """A device for each process that is to score, or none if every worker may."""
    if device == "cpu" or engine.elsewhere:
        return []
    devices = [f"cuda:{number}" for number in range(torch.cuda.device_count())] if device == "cuda" else [device]
    return (devices * PROCESSES_PER_GPU)[: engine.workers]
