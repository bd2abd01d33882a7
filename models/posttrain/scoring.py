"""Scores for responses, from a reward model or from a rule."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ...core.artifacts import Source
from ...core.dialogs import Row
from ...core.errors import UserError
from ...core.inputs import Function
from ...core.progress import counting
from ..folders import load_reward_model
from ..hardware import Hardware
from ..prefix import PrefixBatch, Tree, micro_batches, pack, rewards
from .encoding import answers_tree


@torch.no_grad()
def measure_trees(
    model: Any, trees: Sequence[Tree], hardware: Hardware, measure: Callable[[PrefixBatch], Tensor]
) -> Tensor:
    """One number for each response, in order."""
    update, values = counting("scoring", len(trees)), [torch.zeros(0)]
    with hardware.autocast():
        for part in micro_batches(trees, hardware.pass_tokens(model)):
            values.append(measure(pack(trees[part], hardware.device)).cpu())
            update(part.stop)
    return torch.cat(values)


def score_trees(model: Any, trees: Sequence[Tree], hardware: Hardware) -> Tensor:
    return measure_trees(model, trees, hardware, lambda batch: rewards(model, batch))


def reply(text: str) -> list[Row]:
    return [{"role": "assistant", "content": text}]


def reward_answers(
    source: Source, rows: Sequence[Row], answers: Sequence[Sequence[list[Row]]], hardware: Hardware
) -> list[list[float | None]]:
    """Score each row's answers. One that does not fit the reward model's context gets None."""
    loaded = load_reward_model(source, hardware.device, trained=True)
    trees = [answers_tree(loaded.format, r, own) if own else Tree([], []) for r, own in zip(rows, answers, strict=True)]
    fits = [[len(prompt) + len(response.ids) <= loaded.context for response in own] for prompt, own in trees]
    # A row's mask grows with the square of its length, so a tree with many long responses is cut into several.
    pieces: list[Tree] = []
    for (prompt, own), flags in zip(trees, fits, strict=True):
        bare = [Tree([], [response]) for response, flag in zip(own, flags, strict=True) if flag]
        parts = micro_batches(bare, max(512, 2 * len(prompt)))
        pieces += [Tree(prompt, [tree.responses[0] for tree in bare[part]]) for part in parts]
    scores = iter(score_trees(loaded.model, pieces, hardware).tolist())
    return [[next(scores) if flag else None for flag in flags] for flags in fits]


def reward_samples(source: Source, rows: Sequence[Row], hardware: Hardware) -> None:
    """Give every sample a `reward`. Samples with the same text are scored once."""
    texts = [list(dict.fromkeys(sample["text"] for sample in row["samples"])) for row in rows]
    scores = reward_answers(source, rows, [list(map(reply, own)) for own in texts], hardware)
    for row, own, values in zip(rows, texts, scores, strict=True):
        for sample in row["samples"]:
            sample["reward"] = values[own.index(sample["text"])]


def rule_scores(rule: Function, row: Row) -> list[float]:
    """A sample that was cut off scores 0, whatever it says."""
    question = {key: value for key, value in row.items() if key != "samples"}
    try:
        scores = [float(rule.call(question, sample["text"])) if sample["stopped"] else 0.0 for sample in row["samples"]]
        if not all(map(math.isfinite, scores)):
            raise ValueError(f"it returned {scores}")
    except Exception as error:
        asked = row["prompt"][-1]["content"][:80]
        raise UserError(f"The rule {rule.name} failed on {asked!r}: {type(error).__name__}: {error}") from None
    return scores
