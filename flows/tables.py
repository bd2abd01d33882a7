"""A summary's figures as tables of plain text and whole numbers, for the terminal and the dashboard."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

MEASURES = {
    "pass_rate": "pass rates",
    "mark": "the judge's marks",
    "reward": "mean reward by each round's reward model",
}
LOGGED_NOTICES = 100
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


def figure(value: float) -> str:
    return f"{value:,}" if isinstance(value, int) else f"{value:.4g}"


def listed(counts: dict[str, int], most: int | None = None) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in Counter(counts).most_common(most))


def score(metrics: dict[str, Any]) -> str:
    if "pass_rate" in metrics:
        return percent(metrics["pass_rate"])
    return decimal(metrics.get("mark", metrics.get("reward")))


def funnel(corpus: dict[str, Any]) -> Table:
    rows = []
    for name, step in corpus["funnel"].items():
        lines = f"{count:,} line{'s' * (count > 1)} removed" if (count := step.get("lines_removed")) else ""
        rows.append((name, step["read"], step["kept"], "; ".join(filter(None, [listed(step["dropped"]), lines]))))
    return Table("Corpus", ["step", ">read", ">kept", "dropped"], rows)


def mix(mixes: dict[str, Any]) -> Table:
    phases, supply = mixes["phases"], Counter[str]()
    for phase in phases.values():
        supply |= Counter(phase["tokens"])
    rows: list[Sequence[Cell]] = [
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
    # Each round has a reward model of its own, so a reward means something only beside the best model's so far.
    rewarded = "reward" in measured and not measured & {"pass_rate", "mark"}
    rows: list[Any] = [
        (f"{row['round']}{'*' * (row['round'] == best)}", row["pairs"], percent(row["reward_accuracy"]))
        + (percent(row["random_pass_rate"]), percent(row["picked_pass_rate"])) * ruled
        + (decimal(row.get("best_before")),) * rewarded
        + (score(row["before_dpo"]), score(row["after_dpo"]) if "dpo" in row["counts"] else "")
        + (f"{row['after_dpo']['length']:.0f}", percent(row["after_dpo"]["stop_rate"]), decimal(row["kl"]))
        for row in done
    ]
    columns = ["round", ">pairs", ">reward\naccuracy", *[">random\nsample", ">reward-\npicked"] * ruled]
    columns += [">best\nso far"] * rewarded + [">before\nDPO", ">after\nDPO", ">length", ">stops", ">KL"]
    measure = next((words for name, words in MEASURES.items() if name in measured), "answers")
    kept = "" if best is None else " (* is the model kept)"
    return Table(f"Post-training: {measure}, on held-out prompts{kept}", columns, rows)


def checks(done: list[dict[str, Any]]) -> Table:
    rows = [(c["setting"], figure(c["limit"]), figure(c["value"]), "passed" if c["passed"] else "failed") for c in done]
    return Table("Checks", ["check", ">limit", ">this build", "outcome"], rows)


def change(version: dict[str, Any]) -> Table:
    changed = version["change"]
    documents, tokens = changed["documents"], changed["tokens"]
    files = "; ".join(f"{kind}: {some(names)}" for kind, names in changed["files"].items() if names)
    moved = f"{documents['added']:,} added, {documents['removed']:,} removed"
    rows: list[tuple[Cell, ...]] = [
        ("files", "", "", files),
        ("documents", documents["before"], documents["after"], moved),
    ]
    if tokens["after"]:
        rows.append(
            ("tokens", tokens["before"], tokens["after"], "" if changed["same_tokenizer"] else "a new tokenizer")
        )
    rows += [(name, "", "", f"drift of {share:.3f}") for name, share in changed["drift"].items()]
    return Table("Change", ["of", f">{changed['since']}", f">{version['name']}", "how"], rows)


def some(names: list[str], most: int = 3) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if names[most:] else "")


def version_line(version: dict[str, Any]) -> str:
    if not version["new"]:
        return f"Nothing is new in the corpus, so {version['name']} stays the latest."
    if not (changed := version["change"]):
        return f"Published {version['name']}."
    documents = changed["documents"]
    return f"Published {version['name']}: {documents['added']:,} documents added and {documents['removed']:,} removed."


def of_version(version: dict[str, Any]) -> dict[str, Table]:
    """A build that failed its checks has only those."""
    if not version.get("new", True):
        return {}
    found = {"checks": checks(version["checks"])} if version.get("checks") else {}
    return found | ({"change": change(version)} if version.get("change") else {})


def of_summary(summary: dict[str, Any]) -> dict[str, Table]:
    found = {"funnel": funnel(summary["corpus"])} if "corpus" in summary else {}
    if "mix" in summary:
        found["mix"] = mix(summary["mix"])
    if "pretraining" in summary:
        found["pretraining"] = pretraining(summary["pretraining"])
    if run := summary.get("post_training"):
        found["rounds"] = rounds(run["rounds"], run["best_round"])
    return found | of_version(summary.get("version") or {})


def outcome(manifest: dict[str, Any]) -> list[str]:
    """A step's counts, plain measurements and notices, as lines for a log."""
    lines = []
    if counts := manifest.get("counts"):
        dropped = f" Dropped: {listed(counts['dropped'])}." if counts["dropped"] else ""
        lines.append(f"kept {counts['kept']:,} of {counts['read']:,}.{dropped}")
    numbers = {name: value for name, value in manifest["metrics"].items() if type(value) in (int, float)}
    if numbers:
        lines.append(", ".join(f"{name.replace('_', ' ')} {figure(value)}" for name, value in numbers.items()))
    return lines + manifest.get("notices", [])[:LOGGED_NOTICES]
