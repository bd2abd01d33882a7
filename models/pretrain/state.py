"""All that pretraining needs to go on: weights, AdamW's moments, the running average, and its place in the data."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor

from ...core.recipe.pretrain import Optimizer
from ...core.storage import atomically


@dataclass
class Place:
    step: int = 0
    """Counted over all stages."""
    tokens: int = 0
    cursors: dict[str, int] = field(default_factory=dict)
    """Where each stream stood when the present stage began."""
    averaged: int = 0
    log: list[dict[str, Any]] = field(default_factory=list)


class State:
    def __init__(self, model: Any, config: Optimizer) -> None:
        self.model, self.place, self.average = model, Place(), dict[str, Tensor]()
        self.parameters: dict[str, Tensor] = dict(model.named_parameters())
        groups = [
            {"params": [p for p in self.parameters.values() if p.ndim > 1], "weight_decay": config.weight_decay},
            {"params": [p for p in self.parameters.values() if p.ndim == 1], "weight_decay": 0.0},
        ]
        self.optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.95), fused=True)

    @torch.no_grad()
    def add_to_average(self) -> None:
        self.place.averaged += 1
        for name, weights in self.parameters.items():
            self.average.setdefault(name, weights.clone()).lerp_(weights, 1 / self.place.averaged)

    @torch.no_grad()
    def take_average(self) -> None:
        for name, weights in self.average.items():
            self.parameters[name].copy_(weights)

    def save(self, path: Path, weights: bool) -> None:
        """A finished stage leaves the weights out, since its model holds them."""
        tensors = {f"{k}/{name}": v for name, p in self.parameters.items() for k, v in self.optimizer.state[p].items()}
        if weights:
            tensors |= {f"weights/{name}": value for name, value in self.parameters.items()}
            tensors |= {f"average/{name}": value for name, value in self.average.items()}
        with atomically(path) as partial:
            on_cpu = {name: tensor.detach().cpu() for name, tensor in tensors.items()}
            save_file(on_cpu, partial, {"place": json.dumps(asdict(self.place))})

    @torch.no_grad()
    def load(self, path: Path) -> None:
        with safe_open(path, "pt") as file:
            self.place = Place(**json.loads(file.metadata()["place"]))
            for key in file.keys():  # noqa: SIM118
                kind, name = key.split("/")
                parameter = self.parameters[name]
                tensor = file.get_tensor(key).to(parameter.device, copy=True)
                if kind == "weights":
                    parameter.copy_(tensor)
                elif kind == "average":
                    self.average[name] = tensor
                else:
                    self.optimizer.state[parameter][kind] = tensor
