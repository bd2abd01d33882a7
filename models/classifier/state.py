"""All that an encoder's training needs to go on: weights, AdamW's moments, and the step."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor

from ...core.storage import atomically


class State:
    def __init__(self, model: Any, weight_decay: float) -> None:
        self.step, self.log = 0, list[dict[str, float]]()
        self.parameters: dict[str, Tensor] = dict(model.named_parameters())
        groups = [
            {"params": [p for p in self.parameters.values() if p.ndim > 1], "weight_decay": weight_decay},
            {"params": [p for p in self.parameters.values() if p.ndim == 1], "weight_decay": 0.0},
        ]
        self.optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.95), fused=True)

    def save(self, path: Path) -> None:
        tensors = {f"{k}/{name}": v for name, p in self.parameters.items() for k, v in self.optimizer.state[p].items()}
        tensors |= {f"weights/{name}": value for name, value in self.parameters.items()}
        with atomically(path) as partial:
            on_cpu = {name: tensor.detach().cpu() for name, tensor in tensors.items()}
            save_file(on_cpu, partial, {"place": json.dumps({"step": self.step, "log": self.log})})

    @torch.no_grad()
    def load(self, path: Path) -> None:
        with safe_open(path, "pt") as file:
            place = json.loads(file.metadata()["place"])
            self.step, self.log = place["step"], place["log"]
            for key in file.keys():  # noqa: SIM118
                kind, name = key.split("/")
                parameter = self.parameters[name]
                tensor = file.get_tensor(key).to(parameter.device, copy=True)
                if kind == "weights":
                    parameter.copy_(tensor)
                else:
                    self.optimizer.state[parameter][kind] = tensor
