"""A summary's figures as tables of plain text and whole numbers, for the terminal and the dashboard."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

MEASURES = {
    "pass_rate": "pass rates",
    "mark": "the judge's marks",
    "reward": "mean reward by each round's reward model",
}
Cell = str | int | None


class Table(NamedTuple):
    title: str
    columns: Sequence[str]
    """One whose name starts with > is set to the right. A line break shows where a name may be broken."""
    rows: Sequence[Sequence[Cell]]


def short(number: float) -> str:
    suffix, unit = next(((s, u) for s, u in (("T", 1e12), ("B", 1e9), ("M", 1e6), ("K", 1e3)) if number >= u), ("", 1))
    return f"{number / unit:.4g}{suffix}"


def percent(share: float | None) -> str:
    return "" if share is None else f"{share:.0%}"


def decimal(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}"


def listed(counts: dict[str, int], most: int | None = None) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in Counter(counts).most_common(most))


def score(metrics: dict[str, Any]) -> str:
    if "pass_rate" in metrics:
        return percent(metrics["pass_rate"])
    return decimal(metrics.get("mark", metrics.get("reward")))


def funnel(corpus: dict[str, Any]) -> Table:
    rows = []
    for name, step in corpus["funnel"].items():
        lines = f"{step['lines_removed']:,} lines removed" if step.get("lines_removed") else ""
        rows.append((name, step["read"], step["kept"], "; ".join(filter(None, [listed(step["dropped"]), lines]))))
    return Table("Corpus", ["step", ">read", ">kept", "dropped"], rows)


def mix(mixes: dict[str, Any]) -> Table:
    phases, supply = mixes["phases"], Counter[str]()
    for phase in phases.values():
        supply |= Counter(phase["tokens"])
    rows = [
        (group, tokens, percent(tokens / supply.total()), *(percent(p["weights"].get(group)) for p in phases.values()))
        for group, tokens in supply.most_common()
    ]
    columns = ["group", ">tokens", ">share of the corpus", *(f">{name.replace('_', ' ')} mix" for name in phases)]
    return Table("Mix", columns, rows)


def pretraining(stages: list[dict[str, Any]]) -> Table:
    rows: list[tuple[Cell, ...]] = []
    for stage in stages:
        loss = ("" if rows else f"{stage['first_loss']:.2f} → ") + f"{stage['loss']:.2f}"
        held_out = ", ".join(f"{value:.2f} {domain}" for domain, value in stage["validation_loss"].items())
        rows.append((stage["stage"], stage["steps"], short(stage["tokens"]), stage["length"], loss, held_out))
    columns = ["stage", ">steps", ">tokens", ">length", ">loss", "validation loss"]
    return Table(f"Pretraining, {short(stages[0]['parameters'])} parameters", columns, rows)


def rounds(done: list[dict[str, Any]], best: int | None = None) -> Table:
    measured = {name for row in done for name in row["after_dpo"]}
    ruled = "pass_rate" in measured
    rows = [
        (f"{row['round']}{'*' * (row['round'] == best)}", row["pairs"], percent(row["reward_accuracy"]))
        + (percent(row["random_pass_rate"]), percent(row["picked_pass_rate"])) * ruled
        + (score(row["before_dpo"]), score(row["after_dpo"]) if "dpo" in row["counts"] else "")
        + (f"{row['after_dpo']['length']:.0f}", percent(row["after_dpo"]["stop_rate"]), decimal(row["kl"]))
        for row in done
    ]
    columns = ["round", ">pairs", ">reward\naccuracy", *[">random\nsample", ">reward-\npicked"] * ruled]
    columns += [">before\nDPO", ">after\nDPO", ">length", ">stops", ">KL"]
    measure = next((words for name, words in MEASURES.items() if name in measured), "answers")
    kept = "" if best is None else " (* is the model kept)"
    return Table(f"Post-training: {measure}, on held-out prompts{kept}", columns, rows)
