"""Which device does the work, and at what precision."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from ..core.errors import UserError
from ..core.recipe.schema import Engine

MAX_PASS_TOKENS = 8192


@dataclass(frozen=True)
class Hardware:
    device: str
    precision: str
    micro_batch_tokens: int | None
    checkpoint_seconds: float

    @property
    def memory(self) -> int:
        """Bytes for activations. It is not what happens to be free, so a resumed run cuts its batches the same way."""
        import torch

        return torch.cuda.get_device_properties(0).total_memory // 4 if self.device == "cuda" else 2 << 30

    def pass_tokens(self, model: Any) -> int:
        """Tokens in one forward pass, by about what training keeps for each: its layers' activations and its logits."""
        config = model.config.get_text_config()
        per_token = 4 * (24 * config.hidden_size * config.num_hidden_layers + 3 * config.vocab_size)
        return self.micro_batch_tokens or min(MAX_PASS_TOKENS, self.memory // per_token)

    def cache_tokens(self, model: Any) -> int:
        """Tokens whose keys and values a sampler may hold. They cost far less than training's activations."""
        return min(16 * self.pass_tokens(model), 4 * MAX_PASS_TOKENS)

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
