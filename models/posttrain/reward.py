"""The reward model: a pairwise logistic loss with no margin, over every pair of a ranking."""

import math
from collections.abc import Sequence
from itertools import combinations
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid
from trl import RewardConfig, RewardTrainer

from ...core.artifacts import Draft, Outcome, Source
from ...core.chat import PAD
from ...core.dialogs import STRENGTHS, Row
from ...core.recipe.posttrain import Ranking
from ..folders import load_reward_model, save_model
from ..hardware import Hardware
from ..prefix import PrefixBatch, Tree
from ..prefix import rewards as batch_rewards
from .encoding import encode_rankings
from .scoring import score_trees
from .trainer import PrefixTraining


def ranked_pairs(trees: Sequence[Tree]) -> tuple[list[int], list[int]]:
    """The better and the worse response of each pair, numbered as in a prefix batch."""
    pairs, first = list[tuple[int, int]](), 0
    for tree in trees:
        pairs += combinations(range(first, first + len(tree.responses)), 2)
        first += len(tree.responses)
    return [better for better, _ in pairs], [worse for _, worse in pairs]


class PairTraining(PrefixTraining):
    def terms(self, tree: Tree) -> int:
        return math.comb(len(tree.responses), 2)


class Reward(PairTraining, RewardTrainer):
    arguments = RewardConfig
    base_rate = 1e-4

    def losses(self, model: Any, batch: PrefixBatch, numbers: Sequence[int]) -> Tensor:
        scores = batch_rewards(model, batch)
        better, worse = ranked_pairs([self.trees[number] for number in numbers])
        margins = scores[better] - scores[worse]
        self.record("accuracy", margins > 0)
        return -logsigmoid(margins)


def accuracy(trees: Sequence[Tree], scores: Tensor) -> float:
    """A tie counts as half."""
    better, worse = ranked_pairs(trees)
    return ((scores[better] - scores[worse]).sign().mean().item() + 1) / 2


def train_reward(
    draft: Draft, base: Source, rows: list[Row], checks: list[Row], config: Ranking, seed: int, hardware: Hardware
) -> Outcome:
    torch.manual_seed(seed)
    loaded = load_reward_model(base, hardware.device, trained=False)
    max_length = min(config.max_length, loaded.context)
    examples = encode_rankings(loaded.format, rows, max_length, config.min_strength)
    examples.require("The reward model")
    metrics = Reward(loaded, examples.trees, config, seed, hardware, draft.scratch).fit()
    held_out = encode_rankings(loaded.format, checks, max_length, STRENGTHS[-1])
    if trees := held_out.trees:
        lengths = torch.tensor([float(len(response.ids)) for tree in trees for response in tree.responses])
        metrics["accuracy"] = accuracy(trees, score_trees(loaded.model, trees, hardware))
        metrics["longer_wins"] = accuracy(trees, lengths)
    # A stock classifier reads the last token that is not padding, so padding must not be the end of a turn.
    if loaded.model.config.pad_token_id in {response.ids[-1] for tree in examples.trees for response in tree.responses}:
        loaded.format.tokenizer.add_special_tokens({"pad_token": PAD})
        if len(loaded.format.tokenizer) > loaded.model.get_input_embeddings().num_embeddings:
            loaded.model.resize_token_embeddings(len(loaded.format.tokenizer), mean_resizing=False)
        loaded.model.config.pad_token_id = loaded.format.tokenizer.pad_token_id
    save_model(loaded.model, loaded.format.tokenizer, draft.path / "model", "Reward model")
    return {"counts": examples.counts, "metrics": metrics | {"validation": held_out.counts}}
