"""What a training stage would learn from, found without reading any weights."""

from itertools import groupby
from typing import Any

from ...core.artifacts import Source
from ...core.dialogs import Row
from ...core.recipe.training import Dpo, Ranking, Training
from ..architecture import context_length
from ..folders import load_format, read_config
from .encoding import encode_dialogs, encode_rankings, encode_scored_rankings


def preview(source: Source, rows: list[Row], config: Training) -> dict[str, Any]:
    """The counts, and the first example's sequences as runs of text that are each trained or not."""
    format, limit = load_format(source), min(config.max_length, context_length(read_config(source)))
    encode: Any = encode_scored_rankings if isinstance(config, Ranking) else encode_dialogs
    examples = (encode_rankings if isinstance(config, Dpo) else encode)(format, rows, limit, config)
    examples.require("There is nothing to train on")
    (prompt, responses), sequences = examples.trees[0], []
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
