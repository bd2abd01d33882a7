"""Supervised fine-tuning: the mean negative log-likelihood of the assistant's tokens."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor
from trl import SFTConfig, SFTTrainer

from ...core.artifacts import Draft, Outcome, Source
from ...core.dialogs import Row
from ...core.recipe.posttrain import Training
from ..folders import load_policy, save_model
from ..hardware import Hardware
from ..prefix import PrefixBatch, Tree, token_log_probs
from .encoding import encode_dialogs
from .scoring import measure_trees
from .trainer import PrefixTraining


class Sft(PrefixTraining, SFTTrainer):
    arguments = SFTConfig
    base_rate = 3e-4

    def terms(self, tree: Tree) -> int:
        return sum(tree.responses[0].trained)

    def losses(self, model: Any, batch: PrefixBatch, numbers: Sequence[int]) -> Tensor:
        return -token_log_probs(model, batch)


def train_sft(
    draft: Draft, base: Source, rows: list[Row], checks: list[Row], config: Training, seed: int, hardware: Hardware
) -> Outcome:
    loaded = load_policy(base, hardware.device)
    max_length = min(config.max_length, loaded.context)
    examples, held_out = (encode_dialogs(loaded.format, part, max_length) for part in (rows, checks))
    examples.require("SFT")
    metrics = Sft(loaded, examples.trees, config, seed, hardware, draft.scratch).fit()
    if trees := held_out.trees:
        sums = measure_trees(
            loaded.model, trees, hardware, lambda batch: batch.sums(token_log_probs(loaded.model, batch))
        )
        tokens = sum(sum(tree.responses[0].trained) for tree in trees)
        metrics |= {"validation_loss": -sums.sum().item() / tokens, "validation": held_out.counts}
    loaded.model.generation_config.eos_token_id = loaded.stops
    save_model(loaded.model, loaded.format.tokenizer, draft.path / "model", "Chat model, after supervised fine-tuning")
    return {"counts": examples.counts, "metrics": metrics}
