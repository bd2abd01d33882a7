"""Scores for responses from a reward model, and of a model on held-out rows."""

from array import array
from collections.abc import Callable, Sequence
from functools import partial
from itertools import combinations, compress
from typing import Any

import torch
from torch import Tensor

from ...core.artifacts import Source
from ...core.dialogs import RANKS, Row, reply
from ...core.errors import UserError
from ..folders import Loaded, is_reward_model, load_policy, load_reward_model
from ..hardware import Hardware
from ..memory import inference_tokens
from ..prefix import PrefixBatch, cut_passes, pack, rewards, token_log_probs
from ..ranks import counting, spread
from ..trees import Response, Tree, split_tree
from .encoding import Answers, encode_dialogs, encode_rankings, encode_scored_rankings, scored_trees
from .logistic import share_positive


def ranked_pairs(trees: Sequence[Tree]) -> tuple[list[int], list[int]]:
    """The better and the worse response of each pair, numbered as in a prefix batch."""
    pairs, first = list[tuple[int, int]](), 0
    for tree in trees:
        pairs += combinations(range(first, first + len(tree.responses)), 2)
        first += len(tree.responses)
    return [better for better, _ in pairs], [worse for _, worse in pairs]


def accuracy(trees: Sequence[Tree], scores: Tensor) -> float:
    better, worse = ranked_pairs(trees)
    return share_positive(scores[better] - scores[worse])


def ranking_summary(measured: dict[str, float], trees: Sequence[Tree]) -> dict[str, float]:
    """A reward model's accuracy and loss on these rankings, beside that of always choosing the longer response."""
    lengths = torch.tensor([float(len(response.ids)) for tree in trees for response in tree.responses])
    longer_wins = accuracy(trees, lengths)
    return {"accuracy": measured["accuracy"], "longer_wins": longer_wins, "validation_loss": measured["loss"]}


@torch.inference_mode()
def measure_trees(
    model: Any,
    trees: Sequence[Tree],
    hardware: Hardware,
    measure: Callable[[Any, PrefixBatch], Tensor],
    update: Callable[[int], None] | None = None,
) -> Tensor:
    """What `measure` gives for each response, in order. `update` is told how many trees are done."""
    update, values = update or counting("scoring", len(trees)), dict[int, Tensor]()
    for part in filter(None, cut_passes(model, trees, inference_tokens(model, hardware))):
        measured = measure(model, pack(model, [trees[number] for number in part]))
        values.update(zip(part, measured.split([len(trees[number].responses) for number in part]), strict=True))
        update(len(values))
    return torch.cat([values[number] for number in range(len(trees))] or [torch.zeros(0)]).cpu()


def validation_score(source: Source, rows: list[Row], hardware: Hardware) -> float:
    """Higher is better. On rankings, the share ordered rightly; on dialogs, the mean log-probability of a token."""
    kinds = {"chosen" in row for row in rows}
    ranked, rewarding = True in kinds, is_reward_model(source)
    if len(kinds) > 1 or (rewarding and not ranked):
        raise UserError("--eval should hold preferences, or for models that write text, either those or dialogs.")
    if rewarding:
        loaded = load_reward_model(source, hardware.device, trained=True, dtype=hardware.dtype)
        examples = encode_scored_rankings(loaded.format, rows, loaded.context)
    else:
        loaded = load_policy(source, hardware.device, hardware.dtype)
        encode = encode_rankings if ranked else encode_dialogs
        examples = encode(loaded.format, rows, loaded.context)
    examples.require("There is nothing to measure on")
    if rewarding:
        return accuracy(examples.trees, measure_trees(loaded.model, examples.trees, hardware, rewards))
    sums = measure_trees(loaded.model, examples.trees, hardware, summed_log_probs)
    sizes = torch.tensor([sum(response.trained) for tree in examples.trees for response in tree.responses])
    return accuracy(examples.trees, sums / sizes) if ranked else (sums.sum() / sizes.sum()).item()


def summed_log_probs(model: Any, batch: PrefixBatch) -> Tensor:
    return batch.sums(token_log_probs(model, batch))


def reward_answers(
    source: Source, rows: Sequence[Row], answers: Sequence[Answers], hardware: Hardware
) -> list[list[float | None]]:
    """Score each row's answers. One that does not fit the reward model's context gets None."""
    shares = spread(partial(reward_share, source, list(zip(rows, answers, strict=True))), source, hardware)
    return [shares[index % len(shares)][index // len(shares)] for index in range(len(rows))]


def reward_share(source: Source, work: list[tuple[Row, Answers]], hardware: Hardware) -> list[list[float | None]]:
    loaded = load_reward_model(source, hardware.device, trained=True, dtype=hardware.dtype)
    return score_with(loaded, work[hardware.rank :: hardware.size], hardware)


def score_with(loaded: Loaded, work: list[tuple[Row, Answers]], hardware: Hardware) -> list[list[float | None]]:
    padding = loaded.model.config.get_text_config().pad_token_id
    tokens = inference_tokens(loaded.model, hardware)
    pieces, fits = list[Tree](), list[list[bool]]()
    for prompt, responses in scored_trees(loaded.format, work):
        fits.append([len(prompt) + len(response.ids) <= loaded.context for response in responses])
        # A reward model from elsewhere may pad with its end-of-turn token, and so was trained to skip that.
        read = [ids[:-1] if ids[-1] == padding else ids for ids, _ in compress(responses, fits[-1])]
        pieces += split_tree(Tree(prompt, [Response(ids, array("b", bytes(len(ids)))) for ids in read]), tokens)
    scores = iter(measure_trees(loaded.model, pieces, hardware, rewards).tolist())
    return [[next(scores) if flag else None for flag in flags] for flags in fits]


def reward_rows(source: Source, rows: Sequence[Row], hardware: Hardware) -> list[list[float | None]]:
    """Give each ranking its `rewards`, and each sample and completion its `reward`. Return each row's scores.

    Samples with the same text are scored once.
    """
    answers: list[dict[str, list[Row]]] = [
        {sample["text"]: reply(sample["text"]) for sample in row["samples"]}
        if "samples" in row
        else {name: row[name] for name in (*RANKS, "completion") if name in row}
        for row in rows
    ]
    scores = reward_answers(source, rows, [list(own.values()) for own in answers], hardware)
    for row, own, values in zip(rows, answers, scores, strict=True):
        named = dict(zip(own, values, strict=True))
        if "samples" in row:
            row["samples"] = [sample | {"reward": named[sample["text"]]} for sample in row["samples"]]
        else:
            row |= {"reward": named["completion"]} if "completion" in row else {"rewards": named}
    return scores
