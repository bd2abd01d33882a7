"""The reward model: a pairwise logistic loss with no margin, over every pair of a ranking."""

import math
from collections.abc import Sequence
from types import SimpleNamespace

import torch
from torch import Tensor
from trl import RewardConfig, RewardTrainer

from ...core.artifacts import Source
from ...core.chat import ASK, PAD, REPLY
from ..folders import Loaded, load_reward_model
from ..prefix import PrefixBatch, rewards
from ..trees import Tree
from .encoding import encode_scored_rankings
from .scoring import accuracy, ranked_pairs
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
    stage, title = "The reward model", "Reward model"
    base_rate = 3.4e-5

    @staticmethod
    def load(source: Source) -> Loaded:
        """A stock classifier reads the last token that is not padding, so padding must not be what ends a dialog."""
        model, format = loaded = load_reward_model(source, "cpu", trained=False)
        if format.tokenizer.pad_token_id in (None, format.whole([ASK, REPLY])[-1]):
            format.tokenizer.add_special_tokens({"pad_token": PAD})
            if len(format.tokenizer) > model.get_input_embeddings().num_embeddings:
                model.resize_token_embeddings(len(format.tokenizer), mean_resizing=False)
        model.config.get_text_config().pad_token_id = format.tokenizer.pad_token_id
        return loaded

    def mean_loss(self, batch: PrefixBatch, numbers: Sequence[int]) -> Tensor:
        with self.hardware.autocast():
            scores = rewards(self.parallel, batch)
        outputs = SimpleNamespace(logits=scores[self.sides(numbers), None])
        return self.compute_loss(lambda **_: outputs, {"attention_mask": batch.ends})

    def summary(self, measured: dict[str, float]) -> dict[str, float]:
        trees = self.held_out.trees
        lengths = torch.tensor([float(len(response.ids)) for tree in trees for response in tree.responses])
        longer_wins = accuracy(trees, lengths)
        return {"accuracy": measured["accuracy"], "longer_wins": longer_wins, "validation_loss": measured["loss"]}
