"""Results as people read them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

from ..flows import tables
from ..flows.tables import listed, percent, score, short
from ..models.pretrain.endings import gate_outcome
from .terminal import command, nearby, say, table


def funnel(corpus: dict[str, Any], tokens: dict[str, Any] | None, notices: Sequence[str]) -> None:
    table(*tables.funnel(corpus))
    if "language" in corpus["funnel"]:
        read, kept = Counter(corpus["funnel"]["language"]["languages"]), corpus.get("languages", {})
        say("Languages kept: " + ", ".join(f"{kept.get(name, 0):,} of {n:,} {name}" for name, n in read.most_common(8)))
    if corpus.get("redacted"):
        say(f"Redacted: {listed(corpus['redacted'])}")
    if tokens:
        say(f"Tokens: {tokens['tokens']:,} ({listed(tokens['domains'])})")
    notes(notices)


def notes(notices: Sequence[str]) -> None:
    for notice in notices[:20]:
        say(f"Note: {notice}")
    if notices[20:]:
        say(f"{len(notices) - 20:,} more notes are in manifest.json.")


def pretraining(stages: list[dict[str, Any]]) -> None:
    table(*tables.pretraining(stages))
    for gate in (gate for stage in stages for gate in stage.get("gates", [])):
        say(gate_outcome(gate))


def rounds(run: dict[str, Any]) -> None:
    table(*tables.rounds(run["rounds"], run["best_round"]))
    if gamed := ", ".join(str(row["round"]) for row in run["rounds"] if row["reward_without_gain"]):
        say(f"Warning: the reward rose but the checked score did not, in round {gamed}.")
    notes(run["notices"])
    dropped: dict[str, Counter[str]] = {}
    for counts in [run["data"], *(row["counts"] for row in run["rounds"])]:
        for name, own in counts.items():
            dropped.setdefault(name, Counter()).update(own["dropped"])
    if any(dropped.values()):
        say("Dropped: " + "; ".join(f"{name}: {listed(reasons)}" for name, reasons in dropped.items() if reasons))
    if final := score(run["test"]):
        say(f"On {run['test']['prompts']} test prompts, which chose nothing, the model kept scores {final}.")
    if (control := run["control"]) and final:
        say(f"The control, SFT on the seed dialogs alone for {control['steps']} steps, scores {score(control)}.")


def summary(result: dict[str, Any], out: str, workspace: Path | None) -> None:
    if "waiting" in result:
        return say(result["waiting"])
    version = result.get("version")
    if version and not version["new"] and "model" not in result:
        return say(tables.version_line(version))
    if "corpus" in result:
        funnel(result["corpus"], result.get("tokens"), result["corpus"]["notices"])
    if "mix" in result:
        say("Mix: " + ", ".join(f"{percent(share)} {domain}" for domain, share in result["mix"]["weights"].items()))
    if "pretraining" in result:
        pretraining(result["pretraining"])
    if "post_training" in result:
        rounds(result["post_training"])
    for own in tables.of_version(version or {}).values():
        table(*own)
    say()
    if version:
        path = version["path"] if "://" in version["path"] else Path(version["path"]).with_name("latest")
        say(f"{tables.version_line(version)}\nCorpus:    {nearby(path)}")
    for name, key in (("documents", "corpus"), ("model", "model")):
        if key in result and not (version and key == "corpus"):
            say(f"{name.capitalize() + ':':<11}{nearby(f'{out}/{name}')}")
    if "://" in out:  # Commands take a model only from a disk.
        return
    if "post_training" in result:
        say(f"Next:      {command('chat', Path(out, 'model'))}")
    elif "model" in result:
        say(f"Next:      {command('sft', '--model', Path(out, 'model'), '--data', 'DIALOGS', '--out', 'DIR')}")
    elif workspace:
        say(f"Next:      {command('status', '--workspace', workspace)}")


def stage(manifest: dict[str, Any], out: str | None) -> None:
    if "funnel" in manifest["metrics"]:
        funnel(manifest["metrics"], manifest.get("tokens"), manifest["notices"])
    elif "pretraining" in manifest:
        pretraining(manifest["pretraining"])
    else:
        counts = {"files": manifest.get("data"), manifest["stage"]: manifest.get("counts")}
        if rows := [(name, c["read"], c["kept"], listed(c["dropped"])) for name, c in counts.items() if c]:
            table("Rows", ["step", ">read", ">kept", "dropped"], rows)
        if measured := list(flattened(manifest["metrics"])):
            table("Measured", ["", ">value"], measured)
        notes(manifest.get("notices", []))
    if out:
        names = {name.partition("/")[0] for name in manifest["files"]} | {"manifest.json"}
        say(f"\nWrote {', '.join(sorted(names))} in {out}")


def flattened(values: dict[str, Any], prefix: str = "") -> Iterable[tuple[str, Any]]:
    for name, value in values.items():
        if isinstance(value, dict):
            yield from flattened(value, f"{prefix}{name} ")
        elif isinstance(value, bool):
            yield prefix + name, "yes" if value else "no"
        elif value is not None:
            yield prefix + name, f"{value:.4g}" if isinstance(value, float) else value


def planned_pretraining(size: dict[str, Any]) -> None:
    say(f"{short(size['parameters'])} parameters, {short(size['tokens'])} tokens, {size['flops']:.2e} FLOPs")
    shape = "{layers} layers of width {width}, ffn {ffn}, {heads}/{kv_heads} heads".format(**size["model"])
    say(f"{shape}, peak rate {size['peak_rate']:.2g}")
    unit, rows = "GPU" if size["device"] == "cuda" else "rank", []
    for name, stage in size["stages"].items():
        degrees = "{tensor} × {context} × {pipeline} × {data}".format(**stage["degrees"])
        passes = "{:,} of {:,} × {:,}".format(stage["micro_batches"], *stage["micro_batch"])
        recomputed, memory = "yes" * stage["activation_checkpointing"], f"{stage['memory_bytes'] / 1e9:,.1f}"
        rows.append((name, stage["steps"], short(stage["tokens"]), degrees, passes, recomputed, memory))
    columns = ["stage", ">steps", ">tokens", "TP × CP × PP × DP", "micro-batches", "recomputed", f">GB per {unit}"]
    table(f"Pretraining on {size['ranks']:,} {unit}{'s' * (size['ranks'] > 1)} in {size['precision']}", columns, rows)
    for name, stage in size["stages"].items():
        if stage["empty_share"] > 0.1:
            say(f"In the {name} stage, {stage['empty_share']:.0%} of the rows are empty, to fill the micro-batches.")
    if over := [name for name, stage in size["stages"].items() if not stage["fits"]]:
        room = f"the {size['device_bytes'] / 1e9:,.1f} GB that a {unit} may use"
        say(f"Too large for {room}: {', '.join(over)}. Raise the degrees in engine.parallel.")


def plan(planned: dict[str, Any]) -> None:
    if size := planned["pretraining"]:
        planned_pretraining(size)
    if steps := planned["steps"]:
        table(
            "Steps",
            ["step", "state", "why"],
            ((s["title"], "cached" if s["cached"] else "run", s.get("why")) for s in steps),
        )
        say(f"\n{sum(not step['cached'] for step in steps)} of {len(steps)} steps would run.")
    if whole := planned["estimate"]:
        trial = f"{whole['trial_records']:,} records, {100 * whole['trial_share']:.2g}% of the input"
        amount = (
            f"{short(whole['tokens'])} tokens" if whole["tokens"] else f"{short(whole['text_bytes'])} bytes of text"
        )
        say(f"\nFrom a trial on {trial}, the whole corpus is estimated at")
        say(f"  {timedelta(seconds=whole['seconds'])} on {whole['workers']} workers")
        say(f"  {short(whole['disk_bytes'])} bytes of disk")
        say(f"  {whole['documents']:,} documents and {amount}, or fewer, since a trial meets few duplicates")
    elif any(step["stage"] == "extraction" and not step["cached"] for step in steps):
        say("After a trial with `herder run --limit 2000`, this also estimates the corpus's time, disk and tokens.")
    if planned["needs"]:
        say("\n  ".join(["\nThe recipe is valid. Before it can run, it needs", *planned["needs"]]))


def status(found: dict[str, Any]) -> None:
    def progress(run: dict[str, Any]) -> str:
        if not run["steps"]:
            return run.get("error") or run.get("note") or ""
        if run["state"] == "completed" and run.get("version", {}).get("new"):
            return tables.version_line(run["version"])
        if run["state"] == "completed":
            return f"{len(run['steps'])} steps, {sum(step['cached'] for step in run['steps'])} cached"
        if run["state"] == "running" and run.get("waiting"):
            return run["waiting"]
        if run["state"] == "running" and run.get("progress"):
            return run["progress"]
        return ": ".join(filter(None, [f"at {run['steps'][-1]['title']}", run.get("error")]))

    runs = (
        (run["started"][:19].replace("T", " "), run["recipe"], run["state"], progress(run))
        for run in found["runs"][-20:]
    )
    table("Runs", ["started (UTC)", "recipe", "state", ""], runs)
    rows = (
        (name, entry["done"], entry["unfinished"] or "", f"{entry['bytes'] / 1e6:,.1f}", f"{entry['seconds']:,.1f}")
        for name, entry in found["artifacts"].items()
    )
    table("Artifacts", ["stage", ">done", ">unfinished", ">MB", ">seconds"], rows)
