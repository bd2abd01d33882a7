"""Supervised fine-tuning: the mean negative log-likelihood of the assistant's tokens."""

from collections.abc import Sequence
from types import SimpleNamespace

import torch
from torch import Tensor
from trl import SFTConfig, SFTTrainer

from ...core.artifacts import Source
from ..folders import Loaded, load_policy
from ..prefix import PrefixBatch
from ..trees import Tree
from .encoding import encode_dialogs
from .trainer import PrefixTraining


class Sft(PrefixTraining, SFTTrainer):
    arguments, encode = SFTConfig, staticmethod(encode_dialogs)
    stage, title = "SFT", "Chat model, after supervised fine-tuning"
    base_rate = 1e-4

    @staticmethod
    def load(source: Source) -> Loaded:
        loaded = load_policy(source, "cpu")
        loaded.model.generation_config.eos_token_id = loaded.stops
        return loaded

    def terms(self, tree: Tree) -> int:
        return sum(sum(response.trained) for response in tree.responses)

    def mean_loss(self, batch: PrefixBatch, numbers: Sequence[int]) -> Tensor:
        every = torch.ones_like(batch.targets)
        outputs = SimpleNamespace(**self.token_outputs(batch), label_mask=every)
        return self.compute_loss(lambda **_: outputs, {"attention_mask": every})

    def summary(self, measured: dict[str, float]) -> dict[str, float]:
        return {"validation_loss": measured["loss"]}
