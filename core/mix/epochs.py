"""How often a budget takes each document, over all phases, whose groups may overlap in any way."""

from pathlib import Path
from typing import Any

import numpy as np

from ..artifacts import Artifact
from ..errors import UserError
from ..storage import read_json
from .grouping import Grouping, Part
from .index import shards_in
from .loader import PLAN


def rates_of(mix: Artifact, share: float) -> tuple[Grouping, dict[Part | None, float]]:
    """The epochs of each part for each token of the whole budget, of which this mix has a share."""
    plan = read_json(mix.path / PLAN)
    trained = (part for part in plan["parts"] if part["weight"])
    return Grouping(**plan["grouping"]), {
        Part(p["group"], p["topic"]): share * p["weight"] / p["tokens"] for p in trained
    }


def count_epochs(tokens: Path, mixes: dict[str, Artifact], budgets: dict[str, int], most: float) -> dict[str, Any]:
    """With a budget of 0, this only finds the largest."""
    total, worst, scarce = sum(budgets.values()), 0.0, list[Any]()
    phases = [rates_of(mixes[phase], budget / total if total else 1) for phase, budget in budgets.items()]
    for shard in shards_in(tokens):
        splits, each = [], []
        for grouping, rates in phases:
            parts, places = grouping.split(shard)
            splits.append((parts, places))
            each.append(np.array([rates.get(part, 0) for part in parts])[places])
        if (rate := np.sum(each, 0)).max(initial=0) > worst:
            worst, row = float(rate.max()), rate.argmax()
            scarce = [parts[places[row]] for (parts, places), own in zip(splits, each, strict=True) if own[row]]
    names = " and ".join(dict.fromkeys(part.group + f" topic={part.topic}" * bool(part.topic) for part in scarce))
    largest = int(most / worst * (1 + 1e-12))
    if total > largest:
        asked = "the stages of pretrain ask for" if "annealing" in budgets else "the budget is"
        raise UserError(
            f"Training would go through {names} {worst * total:.2f} times, and mix.max_epochs is {most:g}. "
            f"This mix allows {largest:,} tokens in all, and {asked} {total:,}."
        )
    return {"budgets": budgets, "max_epochs": most, "max_tokens": largest, "scarcest": names, "epochs": worst * total}
