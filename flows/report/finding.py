"""From the folder that a user names to the job that is meant."""

from pathlib import Path

from ...core.artifacts import MANIFEST, Artifact
from ...core.errors import UserError
from ...core.files.remote import redact
from ...core.publish import PRIVATE, origin_of
from ...core.storage import local_side, place, read_json
from ...models.pretrain.stages import TITLES
from ..history import read_runs
from .job import SCALING, Job, Row, Stage, find_stage

ADVICE = "Name the workspace of `herder run`, or the --out of a command."


def find_job(name: Path | str, run: str | None = None, workspace: Path | str | None = None) -> Job:
    """`workspace` is that of an output, if it is no longer where it was."""
    folder, shown = place(name), redact(str(name))
    if runs := read_runs(local_side(folder)):
        return job_of(folder, named(runs, run, shown) if run else runs[-1])
    if not folder.is_dir():
        raise UserError(f"There is no folder {shown}. {ADVICE}")
    root, manifest = place(workspace) if workspace else origin_of(folder), manifest_in(folder)
    runs = read_runs(local_side(root))
    if run:
        return job_of(root, named(runs, run, shown))
    if found := made_by(folder, manifest, root, runs):
        return job_of(root, found)
    if not manifest:
        raise UserError(f"{shown} holds no run and no result of herder's. {ADVICE}")
    return Job(folder.name, root, stages_in(folder, manifest), summary=manifest)


def job_of(root: Path, run: Row) -> Job:
    return Job(run["recipe"], root, [find_stage(root, step) for step in run["steps"]], run)


def named(runs: list[Row], name: str, folder: str) -> Row:
    """The latest run of that recipe, or else the latest whose id begins so."""
    found = [run for run in runs if run["recipe"] == name] or [run for run in runs if run["id"].startswith(name)]
    if not found:
        known = ", ".join(f"{run['recipe']} ({run['id']})" for run in runs[-5:])
        raise UserError(f'{folder} has no run "{name}".' + f" Its latest are {known}." * bool(runs))
    return found[-1]


def manifest_in(folder: Path) -> Row:
    """Other tools write files of that name too."""
    try:
        values = read_json(folder / MANIFEST)
    except (FileNotFoundError, ValueError):
        return {}
    return Artifact(folder, "").manifest if isinstance(values, dict) and {"format", "stage"} <= set(values) else {}


def made_by(out: Path, manifest: Row, root: Path, runs: list[Row]) -> Row | None:
    """The latest run that writes to this folder. If it has been moved, the latest that has its results."""
    writers = [run for run in runs if run.get("out") == str(out) or out == root / "results" / run["recipe"]]
    keys = {manifest.get("key"), manifest.get("model"), manifest.get("corpus", {}).get("key")} - {None}
    makers = [run for run in runs if keys and keys <= {step["key"] for step in run["steps"]}]
    return next(reversed(runs if root == out / PRIVATE else writers or makers), None)


def stages_in(out: Path, manifest: Row) -> list[Stage]:
    """What an output tells of the steps that made it."""
    kind, stages = manifest["stage"], list[Stage]()

    def add(title: str, kind: str, log: str = "log.jsonl", **values: object) -> None:
        own = {"files": manifest.get("files", {}), **values}
        stages.append(Stage(title, kind, Artifact(out, title), own, log=log))

    if kind == "corpus":
        for name, config in manifest["config"].items():
            if isinstance(config, dict):
                add(name, name, config=config, files={})
    if corpus := manifest.get("corpus"):
        add("documents", "corpus", metrics=corpus, counts=corpus["counts"], notices=corpus["notices"])
    if tokens := manifest.get("tokens") if kind in ("corpus", "recipe") else None:
        add("tokens", "tokens", metrics=tokens)
    if mixes := manifest["metrics"] if kind == "mix" else manifest.get("mix"):
        for phase, metrics in mixes["phases"].items():
            add(phase, "mix", metrics=metrics, files={})
        add("budget", "budget", metrics=mixes["budget"], inputs={phase: phase for phase in mixes["budget"]["budgets"]})
    for metrics in manifest.get("pretraining", ()):
        add(TITLES[metrics["stage"]], "pretrain", f"logs/{metrics['stage']}.jsonl", metrics=metrics)
    if kind not in ("recipe", "mix", "pretrain"):
        # Findings stand at the top of their manifest.
        own = manifest | ({"metrics": manifest} if kind in SCALING else {}) | {"timing": None}
        stages.append(Stage(kind, kind, Artifact(out, ""), own))
    return stages
