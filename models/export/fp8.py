"""Llama 3's FP8: the feed-forward matrices only, a scale for each row, and the first and last layers left alone."""

import re
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ...core.errors import UserError
from ...core.storage import read_json, write_json

FP8 = torch.float8_e4m3fn
LARGEST = torch.finfo(FP8).max
# A rare token's huge activation would otherwise round all its others to zero.
CAPS = {"fbgemm": 1200.0, "compressed-tensors": None}
FEED_FORWARD = re.compile(r"\.(\d+)\.(?:mlp|feed_forward)\.\w+$")


def quantize_rows(values: Tensor, cap: float | None = None) -> tuple[Tensor, Tensor]:
    """The FP8 values, and each row's scale."""
    scale = values.float().abs().amax(-1, keepdim=True).clamp(1e-12, cap) / LARGEST
    return (values / scale).clamp(-LARGEST, LARGEST).to(FP8), scale


class Fp8Linear(nn.Module):
    """Holds what is stored, and computes what an FP8 kernel would, on any device."""

    weight: Tensor
    weight_scale: Tensor

    def __init__(self, layer: nn.Linear, cap: float | None) -> None:
        super().__init__()
        weight, scale = quantize_rows(layer.weight.detach())
        self.register_buffer("weight", weight)
        self.register_buffer("weight_scale", scale)
        self.bias, self.cap = layer.bias, cap

    def forward(self, inputs: Tensor) -> Tensor:
        rounded, scale = quantize_rows(inputs, self.cap)
        product = nn.functional.linear(rounded.to(inputs.dtype), self.weight.to(inputs.dtype))
        outputs = (product * scale * self.weight_scale.T).to(inputs.dtype)
        return outputs if self.bias is None else outputs + self.bias


def quantize(model: Any, format: str) -> None:
    """In place. The weights that stay as they are get bf16's precision, in which they are stored."""
    inner = range(1, model.config.get_text_config().num_hidden_layers - 1)
    chosen = {
        name: layer
        for name, layer in model.named_modules()
        if isinstance(layer, nn.Linear) and (found := FEED_FORWARD.search(name)) and int(found[1]) in inner
    }
    if not chosen:
        raise UserError("FP8 is for dense feed-forward layers between the first and the last, and this model has none.")
    for name, layer in chosen.items():
        model.set_submodule(name, Fp8Linear(layer, CAPS[format]))
    for weight in model.parameters():
        weight.data = weight.data.bfloat16().to(weight.dtype)


def save_quantized(model: Any, format: str, folder: Path) -> None:
    for weight in model.parameters():
        weight.data = weight.data.bfloat16()
    model.save_pretrained(folder)
    plain = [name for name, layer in model.named_modules() if isinstance(layer, nn.Linear)]
    fp8 = {"num_bits": 8, "type": "float", "symmetric": True}
    scheme = {
        "targets": ["Linear"],
        "weights": fp8 | {"strategy": "channel", "dynamic": False},
        "input_activations": fp8 | {"strategy": "token", "dynamic": True},
    }
    settings = {
        "fbgemm": {"quant_method": "fbgemm_fp8", "activation_scale_ub": CAPS[format], "modules_to_not_convert": plain},
        "compressed-tensors": {
            "quant_method": format,
            "format": "float-quantized",
            "quantization_status": "compressed",
            "config_groups": {"feed_forward": scheme},
            "ignore": plain,
        },
    }
    config = read_json(folder / "config.json")
    write_json(folder / "config.json", config | {"dtype": "bfloat16", "quantization_config": settings[format]})
