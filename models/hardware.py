"""Which device does the work, and at what precision."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from ..core.errors import UserError
from ..core.recipe.schema import Engine


@dataclass(frozen=True)
class Hardware:
    device: str
    precision: str
    micro_batch_tokens: int
    checkpoint_seconds: float

    def autocast(self) -> AbstractContextManager[Any]:
        import torch

        return torch.autocast(self.device, torch.bfloat16, enabled=self.precision == "bf16")


def choose_hardware(engine: Engine) -> Hardware:
    import torch

    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    device = next(name for name, found in present.items() if found) if engine.device == "auto" else engine.device
    if not present[device]:
        raise UserError(f"The device is set to {device}, but torch finds none on this machine. Use auto or cpu.")
    precision: str = engine.precision
    if precision == "auto":
        precision = "bf16" if device == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False) else "fp32"
    return Hardware(device, precision, engine.micro_batch_tokens, engine.checkpoint_seconds)
