"""What is made of samples: preferences, the best of K, and scores for a model."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from ...core.dialogs import Row
from ...core.documents import Counts, tally
from ...core.inputs import Function
from .scoring import reply, rule_scores


def question(row: Row) -> Row:
    return {key: row[key] for key in ("prompt", "tools") if key in row}


def label_pairs(first: Sequence[Row], second: Sequence[Row], rule: Function) -> tuple[list[Row], Counts]:
    """The rule chooses between two models' answers to the same prompts."""
    pairs, dropped = [], Counter[str]()
    for one, other in zip(first, second, strict=True):
        samples = one["samples"] + other["samples"]
        scores = rule_scores(rule, one | {"samples": samples})
        if len(samples) < 2:
            dropped["too_long"] += 1
        elif scores[0] == scores[1]:
            dropped["tied"] += 1
        elif not samples[scores.index(max(scores))]["stopped"]:  # It beat a negative score, but is no answer to learn.
            dropped["no_whole_sample"] += 1
        else:
            chosen, rejected = samples if scores[0] > scores[1] else samples[::-1]
            pairs.append(question(one) | {"chosen": reply(chosen["text"]), "rejected": reply(rejected["text"])})
    return pairs, tally(len(pairs), dropped)


def best_sample(row: Row) -> int | None:
    """The whole sample with the highest reward, or the first whole one if there are no rewards."""
    whole = {n: s.get("reward", 0) for n, s in enumerate(row["samples"]) if s["stopped"] and s["text"]}
    return max((n for n in whole if whole[n] is not None), key=whole.__getitem__, default=None)


def pick_dialogs(rows: Sequence[Row]) -> tuple[list[Row], Counts]:
    dialogs, dropped = [], Counter[str]()
    for row in rows:
        if (best := best_sample(row)) is None:
            dropped["no_whole_sample" if row["samples"] else "too_long"] += 1
        else:
            dialogs.append(question(row) | {"completion": reply(row["samples"][best]["text"])})
    return dialogs, tally(len(dialogs), dropped)


def compare_picks(rows: Sequence[Row], rule: Function) -> dict[str, float]:
    """The pass rate of the reward model's picks, and of a random sample for the same prompts."""
    picked, random = [], []
    for row in rows:
        if (best := best_sample(row)) is not None:
            passes = [score >= 1 for score in rule_scores(rule, row)]
            picked.append(passes[best])
            random.append(fmean(passes))
    return {"picked_pass_rate": fmean(picked), "random_pass_rate": fmean(random)} if picked else {}


def describe(rows: Sequence[Row]) -> dict[str, Any]:
    samples = [sample for row in rows for sample in row["samples"]]
    metrics = {"length": fmean(s["tokens"] for s in samples), "stop_rate": fmean(s["stopped"] for s in samples)}
    if "score" in samples[0]:
        metrics["pass_rate"] = fmean(sample["score"] >= 1 for sample in samples)
    if rewards := [sample["reward"] for sample in samples if sample.get("reward") is not None]:
        metrics["reward"] = fmean(rewards)
    return metrics
