"""What is made of samples: preferences, the best of K, and scores for a model."""

from collections import Counter
from collections.abc import Sequence
from operator import itemgetter
from statistics import fmean
from typing import Any

from ...core.dialogs import Row, question, reply
from ...core.documents import Counts, tally


def is_whole(sample: Row) -> bool:
    return bool(sample["stopped"] and sample["text"])


def label_pairs(rows: Sequence[Row]) -> tuple[list[Row], Counts]:
    """Each prompt's sample with the highest score, against that with the lowest."""
    pairs, dropped = [], Counter[str]()
    for row in rows:
        if len(row["samples"]) < 2:
            dropped["too_long"] += 1
            continue
        chosen, rejected = (end(row["samples"], key=itemgetter("score")) for end in (max, min))
        if chosen["score"] == rejected["score"]:
            dropped["tied"] += 1
        elif not chosen["stopped"]:  # It beat a negative score, but is no answer to learn.
            dropped["no_whole_sample"] += 1
        else:
            pairs.append(question(row) | {"chosen": reply(chosen["text"]), "rejected": reply(rejected["text"])})
    return pairs, tally(len(pairs), dropped)


def best_sample(row: Row, gated: bool = False) -> int | None:
    """The whole sample with the highest reward, or the first whole one if there are no rewards."""
    allowed = ((n, s) for n, s in enumerate(row["samples"]) if is_whole(s) and not (gated and s["score"] < 1))
    rewards = {number: sample.get("reward", 0) for number, sample in allowed}
    return max((n for n in rewards if rewards[n] is not None), key=rewards.__getitem__, default=None)


def pick_dialogs(rows: Sequence[Row], gated: bool = False) -> tuple[list[Row], Counts]:
    dialogs, dropped = [], Counter[str]()
    for row in rows:
        if (best := best_sample(row, gated)) is not None:
            dialogs.append(question(row) | {"completion": reply(row["samples"][best]["text"])})
        elif best_sample(row) is not None:
            dropped["failed_check"] += 1
        else:
            dropped["no_whole_sample" if row["samples"] else "too_long"] += 1
    return dialogs, tally(len(dialogs), dropped)


def compare_picks(rows: Sequence[Row]) -> dict[str, float]:
    """The pass rate of the reward model's picks, with no gate, and of a random sample for the same prompts."""
    picked, random = [], []
    for row in rows:
        if (best := best_sample(row)) is not None:
            passes = [sample["score"] >= 1 for sample in row["samples"]]
            picked.append(passes[best])
            random.append(fmean(passes))
    return {"picked_pass_rate": fmean(picked), "random_pass_rate": fmean(random)} if picked else {}


def describe(rows: Sequence[Row]) -> dict[str, Any]:
    samples = [sample for row in rows for sample in row["samples"]]
    metrics = {"length": fmean(s["tokens"] for s in samples), "stop_rate": fmean(s["stopped"] for s in samples)}
    if "score" in samples[0]:
        metrics["pass_rate"] = fmean(sample["score"] >= 1 for sample in samples)
    for name in ("reward", "mark"):
        if known := [sample[name] for sample in samples if sample.get(name) is not None]:
            metrics[name] = fmean(known)
    return metrics
