"""The model card."""

import json
from collections.abc import Sequence
from typing import Any

from ...core.card import cell, table
from ...core.lineage import Entry

FP8 = (
    "The feed-forward matrices of all but the first and the last layer are in FP8 (e4m3), with a scale for each row. "
    "Their inputs are scaled for each token. The other weights are in bf16. The format is `{}`."
)


def describe_entry(entry: Entry) -> str:
    parts = [entry.get("name", "") + (f" at {entry['revision'][:12]}" if "revision" in entry else "")]
    parts += [f"{entry[name]:,} {name}" for name in ("rows", "tokens", "steps") if isinstance(entry.get(name), int)]
    parts += [f"{name.replace('_', ' ')} {entry[name]}" for name in ("labelled_by", "written_by") if name in entry]
    parts += [f"accuracy {entry['accuracy']:.1%}"] if "accuracy" in entry else []
    return ", ".join(filter(None, parts))


def lineage_table(lineage: Sequence[Entry]) -> str:
    numbers = {entry["key"]: number for number, entry in enumerate(lineage, 1)}

    def parents(entry: Entry) -> str:
        return ", ".join(map(str, sorted(numbers[key] for key in entry.get("inputs", []) if key in numbers)))

    rows = ((numbers[e["key"]], e["step"], parents(e), describe_entry(e), e["key"]) for e in lineage)
    return table(["", "Step", "From", "", "Key"], rows)


def data_table(lineage: Sequence[Entry]) -> str:
    rows = [(name, mark or "", e["step"]) for e in lineage for name, mark in e.get("files", {}).items()]
    return table(["File", "Fingerprint", "Read by"], rows) if rows else "herder has no record of this model's data."


def results(run: dict[str, Any]) -> str:
    tested = {f"Round {run['best_round']}, this model": run["test"], "SFT on the seed dialogs alone": run["control"]}
    names = [name for name in ("pass_rate", "mark", "reward", "length", "stop_rate") if name in run["test"]]
    rows = ([title, *(f"{own[name]:.3g}" for name in names)] for title, own in tested.items() if own)
    heads = ["", *(name.replace("_", " ").capitalize() for name in names)]
    return f"On {run['test']['prompts']:,} test prompts, which chose nothing:\n\n{table(heads, rows)}"


def reward_table(check: dict[str, Any]) -> str:
    rows = ([side.capitalize(), *(f"{value:.3f}" for value in check[side].values())] for side in ("before", "after"))
    verdict = "**The scores have shifted**" if check["shifted"] else "No shift shows"
    return (
        f"Reward scores of samples for {check['prompts']:,} prompts, drawn with the same seeds:\n\n"
        f"{table(['', *check['before']], rows)}\n\n{verdict} (signed-rank test, p = {check['p']:.2g})."
    )


def model_card(name: str, lineage: Sequence[Entry], run: dict[str, Any] | None, metrics: dict[str, Any]) -> str:
    bases = [entry["name"] for entry in lineage if "revision" in entry]
    head = ["library_name: transformers", "tags: [herder]", *(f"base_model: {json.dumps(base)}" for base in bases[:1])]
    check = reward_table(metrics["rewards"]) if "rewards" in metrics else "Its reward scores have not been compared."
    sections = {
        "Results": run and results(run),
        "FP8": metrics["fp8"] and f"{FP8.format(metrics['fp8'])}\n\n{check}",
        "Data": data_table(lineage),
        "Lineage": lineage_table(lineage),
    }
    opening = f"A `{metrics['architecture']}` of {metrics['parameters']:,} parameters, exported by herder."
    body = "".join(f"\n## {title}\n\n{text}\n" for title, text in sections.items() if text)
    return "---\n{}\n---\n\n# {}\n\n{}\n{}".format("\n".join(head), cell(name), opening, body)
