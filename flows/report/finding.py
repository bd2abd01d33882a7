"""From the folder that a user names to the job that is meant."""

from pathlib import Path

from ...core.claims import places_of, read_claims
from ...core.errors import UserError
from ...core.manifests import read_manifest
from ...core.publish import PRIVATE, origin_of
from ...core.storage import local_side, place
from ..history import read_runs
from ..versions.shelf import LATEST, Shelf
from .job import Job, Row, find_stage
from .outputs import stages_in

ADVICE = "Name the workspace of `herder run`, or the --out of a command."


def find_job(name: Path | str, run: str | None = None, workspace: Path | str | None = None) -> Job:
    """`workspace` is that of an output, if it is no longer where it was."""
    folder = place(name)
    if runs := runs_in(folder):
        return job_of(folder, named(runs, run, name) if run else runs[-1])
    if not folder.is_dir():
        raise UserError(f"There is no folder {name}. {ADVICE}")
    if (folder / LATEST).exists() and not manifest_in(folder) and (version := Shelf(folder).latest()):
        folder = version.path
    folder = folder.resolve()
    root, manifest = place(workspace) if workspace else origin_of(folder), manifest_in(folder)
    if found := named(runs_in(root), run, name) if run else made_by(folder, manifest, root):
        return job_of(root, found)
    if not manifest:
        raise UserError(f"{name} holds no run and no result of herder's. {ADVICE}")
    return Job(folder.name, root, stages_in(folder, manifest), summary=manifest)


def runs_in(root: Path) -> list[Row]:
    """Of recipes and of single commands, oldest first. Without either, those of stages that were called from Python."""
    claims = [own for own in read_claims(root) if own["state"] != "published" and not own.get("borrowed")]
    # A scheduled build that found a file still arriving has done nothing to report.
    runs = [run for run in read_runs(local_side(root)) if run["steps"] or run["state"] != "completed"]
    runs += [own | {"recipe": own["command"]} for own in claims if "command" in own]
    return sorted(runs or [own | {"recipe": root.name} for own in claims], key=lambda run: run["id"])


def job_of(root: Path, run: Row) -> Job:
    return Job(run["recipe"], root, [find_stage(root, step, run["started"]) for step in run["steps"]], run)


def named(runs: list[Row], name: str, folder: Path | str) -> Row:
    """The latest run of that recipe or command, or else the latest whose id begins so."""
    found = [run for run in runs if run["recipe"] == name] or [run for run in runs if run["id"].startswith(name)]
    if not found:
        known = ", ".join(f"{run['recipe']} ({run['id']})" for run in runs[-5:])
        raise UserError(f'{folder} has no run "{name}".' + f" Its latest are {known}." * bool(runs))
    return found[-1]


def manifest_in(folder: Path) -> Row:
    """Other tools write files of that name too."""
    try:
        values = read_manifest(folder)
    except (FileNotFoundError, ValueError):
        return {}
    return values if isinstance(values, dict) and {"format", "stage"} <= set(values) else {}


def writes_to(run: Row, out: Path, root: Path) -> bool:
    if (version := run.get("version") or {}).get("new") and place(version["path"]).resolve() == out:
        return True
    places = places_of(run["out"], root) if run.get("out") else [root / "results" / run["recipe"]]
    return root == out / PRIVATE or out in [own.resolve() for own in places]


def made_by(out: Path, manifest: Row, root: Path) -> Row | None:
    """The latest run that writes to this folder, or if it has been moved, the latest that has its results."""
    runs = runs_in(root)
    keys = {manifest.get("key"), manifest.get("model"), manifest.get("corpus", {}).get("key")} - {None}
    alike = (run for run in runs if ("command" in run) != (manifest.get("stage") == "recipe"))
    makers = [run for run in alike if keys and keys <= {step["key"] for step in run["steps"]}]
    return next(reversed([run for run in runs if writes_to(run, out, root)] or makers), None)
