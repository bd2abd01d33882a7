"""What a training stage would learn from, found without reading any weights."""

from itertools import groupby
from typing import Any

from ...core.artifacts import Source
from ...core.dialogs import Row
from ...core.recipe.training import Dpo, Ranking, Training
from ..folders import context_of, load_format
from .encoding import encode_dialogs, encode_rankings, encode_scored_rankings


def preview(source: Source, rows: list[Row], config: Training) -> dict[str, Any]:
    """The counts, and the first example's sequences as runs of text that are each trained or not."""
    format, limit = load_format(source), min(config.max_length, context_of(source))
    if isinstance(config, Dpo):
        examples = encode_rankings(format, rows, limit, config)
    elif isinstance(config, Ranking):
        examples = encode_scored_rankings(format, rows, limit, config)
    else:
        examples = encode_dialogs(format, rows, limit)
    examples.require("There is nothing to train on")
    prompt, responses = examples.trees[0].as_lists()
    sequences = []
    for ids, trained in responses:
        runs = groupby(zip(prompt + ids, [False] * len(prompt) + trained, strict=True), lambda token: token[1])
        sequences.append(
            [{"text": format.backend.decode([id for id, _ in run], False), "trained": flag} for flag, run in runs]
        )
    tokens = {
        "tokens": sum(tree.size for tree in examples.trees),
        "longest": max(tree.depth for tree in examples.trees),
    }
    return {"counts": examples.counts, "metrics": tokens, "example": sequences}
