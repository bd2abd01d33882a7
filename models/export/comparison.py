"""Reward scores before and after FP8. They show faults that benchmarks miss."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.stats import wilcoxon

from ...core.artifacts import Source
from ...core.dialogs import Row
from ...core.errors import UserError
from ...core.recipe.training import Decoding
from ..folders import Loaded, load_policy
from ..hardware import Hardware
from ..posttrain.scoring import reward_rows
from ..sampler import generate
from ..sampling.batch import Request
from .fp8 import quantize

SIGNIFICANT = 0.01


def sample_texts(loaded: Loaded, request: Request, hardware: Hardware) -> list[str]:
    return [loaded.format.backend.decode(own.ids, False).strip() for [own] in generate(loaded.model, request, hardware)]


def sample_both(
    model: Source, format: str, rows: Sequence[Row], decoding: Decoding, seed: int, hardware: Hardware
) -> list[Row]:
    """Each prompt that fits, with a sample from before and one from after. They share their random numbers."""
    loaded = load_policy(model, hardware.device, hardware.dtype)
    decoding = decoding.within(loaded.context)
    encoded = zip(rows, loaded.format.prompts((row["prompt"], row.get("tools")) for row in rows), strict=True)
    fitting = [(row, ids) for row, ids in encoded if len(ids) + decoding.max_new_tokens <= loaded.context]
    request = Request([ids for _, ids in fitting], 1, decoding, loaded.stops, [seed])
    before = sample_texts(loaded, request, hardware)
    quantize(loaded.model, format)
    after = sample_texts(loaded, request, hardware)
    both = zip(fitting, before, after, strict=True)
    return [row | {"samples": [{"text": one}, {"text": other}]} for (row, _), one, other in both]


def spread_of(scores: np.ndarray) -> dict[str, float]:
    low, median, high = np.quantile(scores, [0.05, 0.5, 0.95]).tolist()
    return {"mean": scores.mean().item(), "sd": scores.std().item(), "5%": low, "median": median, "95%": high}


def compare_rewards(reward: Source, rows: list[Row], hardware: Hardware) -> dict[str, Any]:
    reward_rows(reward, rows, hardware)
    pairs = [[sample["reward"] for sample in row["samples"]] for row in rows]
    if not (scored := [pair for pair in pairs if None not in pair]):
        raise UserError("No prompt leaves room for an answer. Lower posttrain.sampling.max_new_tokens.")
    before, after = np.array(scored).T
    p = float(wilcoxon(before, after).pvalue) if (before != after).any() else 1.0
    return {
        "prompts": len(scored),
        "same_answer": sum(one["text"] == other["text"] for one, other in (row["samples"] for row in rows)),
        "before": spread_of(before),
        "after": spread_of(after),
        "p": p,
        "shifted": p < SIGNIFICANT,
    }
