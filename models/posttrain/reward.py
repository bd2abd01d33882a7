"""The reward model: a pairwise logistic loss with no margin, over every pair of a ranking."""

import math
from collections.abc import Sequence
from types import SimpleNamespace

import torch
from torch import Tensor
from trl import RewardConfig, RewardTrainer

from ..folders import start_reward_model
from ..prefix import PrefixBatch, rewards
from ..trees import Tree
from .encoding import encode_scored_rankings
from .scoring import ranked_pairs, ranking_summary
from .trainer import PrefixTraining


class PairTraining(PrefixTraining):
    def terms(self, tree: Tree) -> int:
        return math.comb(len(tree.responses), 2)

    def sides(self, numbers: Sequence[int]) -> Tensor:
        """Responses in TRL's order: each pair's better one, and then each pair's worse one."""
        better, worse = ranked_pairs([self.trees[number] for number in numbers])
        return torch.tensor(better + worse, device=self.hardware.device)


class Reward(PairTraining, RewardTrainer):
    arguments, encode = RewardConfig, staticmethod(encode_scored_rankings)
    load = staticmethod(start_reward_model)
    stage, title = "The reward model", "Reward model"
    base_rate = 3.4e-5

    def mean_loss(self, batch: PrefixBatch, numbers: Sequence[int]) -> Tensor:
        with self.hardware.autocast():
            scores = rewards(self.parallel, batch)
        outputs = SimpleNamespace(logits=scores[self.sides(numbers), None])
        return self.compute_loss(lambda **_: outputs, {"attention_mask": batch.ends})

    def summary(self, measured: dict[str, float]) -> dict[str, float]:
        return ranking_summary(measured, self.held_out.trees)
