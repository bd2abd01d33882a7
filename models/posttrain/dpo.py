"""DPO with formatting tokens masked, plus the chosen response's negative log-likelihood."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid
from trl import DPOConfig, DPOTrainer

from ...core.artifacts import Draft, Outcome, Source
from ...core.dialogs import STRENGTHS, Row
from ...core.recipe.posttrain import Dpo as DpoSettings
from ..folders import Loaded, load_policy, save_model
from ..hardware import Hardware
from ..prefix import PrefixBatch, Tree, token_log_probs
from .encoding import encode_rankings
from .reward import PairTraining, accuracy, ranked_pairs
from .scoring import measure_trees


class Dpo(PairTraining, DPOTrainer):
    arguments = DPOConfig
    base_rate = 3e-5

    def __init__(
        self, loaded: Loaded, trees: list[Tree], config: DpoSettings, seed: int, hardware: Hardware, folder: Path
    ) -> None:
        self.nll_weight = config.nll_weight
        masked = sorted(loaded.format.special) if config.mask_formatting else []
        self.formatting = torch.tensor(masked, dtype=torch.long, device=hardware.device)
        super().__init__(loaded, trees, config, seed, hardware, folder, beta=config.beta, precompute_ref_log_probs=True)

    def _precompute_ref_logps(self, dataset: Any, *_: Any) -> Any:
        """TRL calls this before any step or checkpoint has changed the model, so the model is the reference."""
        self.reference = self.measure(self.trees).split([len(tree.responses) for tree in self.trees])
        return dataset

    def measure(self, trees: list[Tree]) -> Tensor:
        return measure_trees(
            self.model, trees, self.hardware, lambda b: self.preferred(b, token_log_probs(self.model, b))
        )

    def preferred(self, batch: PrefixBatch, log_probs: Tensor) -> Tensor:
        """Each response's log-probability, as the preference term sees it."""
        return batch.sums(log_probs * ~torch.isin(batch.targets, self.formatting))

    def losses(self, model: Any, batch: PrefixBatch, numbers: Sequence[int]) -> Tensor:
        log_probs = token_log_probs(model, batch)
        reference = torch.cat([self.reference[number] for number in numbers]).to(log_probs.device)
        rewards = self.beta * (self.preferred(batch, log_probs) - reference)
        nll = -batch.sums(log_probs) / batch.sums(torch.ones_like(log_probs))
        better, worse = ranked_pairs([self.trees[number] for number in numbers])
        margins = rewards[better] - rewards[worse]
        self.record("rewards/margins", margins)
        self.record("rewards/accuracies", margins > 0)
        return -logsigmoid(margins) + self.nll_weight * nll[better]


def train_dpo(
    draft: Draft, start: Source, rows: list[Row], checks: list[Row], config: DpoSettings, seed: int, hardware: Hardware
) -> Outcome:
    loaded = load_policy(start, hardware.device)
    max_length = min(config.max_length, loaded.context)
    examples = encode_rankings(loaded.format, rows, max_length, config.min_strength)
    examples.require("DPO")
    trainer = Dpo(loaded, examples.trees, config, seed, hardware, draft.scratch)
    held_out = encode_rankings(loaded.format, checks, max_length, STRENGTHS[-1])
    reference = trainer.measure(held_out.trees)
    metrics = trainer.fit()
    if trees := held_out.trees:
        metrics |= {"accuracy": accuracy(trees, trainer.measure(trees) - reference), "validation": held_out.counts}
    save_model(loaded.model, loaded.format.tokenizer, draft.path / "model", "Chat model, after DPO")
    return {"counts": examples.counts, "metrics": metrics}
