"""`init`, `plan`, `run` and `status`."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from ..core.artifacts import MANIFEST
from ..core.errors import UserError
from ..core.publish import PRIVATE
from ..core.recipe.load import PRESETS, preset_names
from ..core.recipe.schema import Recipe
from ..core.storage import file_names, local_side, place, read_json
from . import display
from .options import recipe_from, report
from .parser import WORKSPACE
from .terminal import command


def init_command(options: Namespace) -> None:
    if options.preset not in preset_names():
        raise UserError(f'There is no preset "{options.preset}". The presets are {", ".join(preset_names())}.')
    path = Path(options.folder) / "recipe.yaml"
    if path.exists():
        raise UserError(f"{path} is already there. Name another folder.")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes((PRESETS / f"{options.preset}.yaml").read_bytes())
    report(options, {"recipe": str(path)}, lambda _: print(f"Wrote {path}. Next: {command('plan', path)}"))


def workspace_of(options: Namespace) -> Path:
    """A command for one stage keeps its workspace inside its output."""
    root = place(options.workspace or WORKSPACE)
    return root / PRIVATE if (root / PRIVATE / "artifacts").is_dir() and not (root / "artifacts").is_dir() else root


def whole_recipe(options: Namespace) -> tuple[Recipe, Path, str]:
    """With its workspace and its name."""
    from ..flows.job import recipe_name

    recipe = recipe_from(options).as_trial(options.limit)
    return recipe, workspace_of(options), recipe_name(options.recipe, trial=bool(options.limit))


def plan_command(options: Namespace) -> None:
    from ..flows.following import with_shelf
    from ..flows.planning import plan

    recipe, root, name = whole_recipe(options)
    report(options, plan(with_shelf(recipe, root, name), root), display.plan)


def run_command(options: Namespace) -> None:
    from ..flows.run import run_recipe

    recipe, root, name = whole_recipe(options)
    summary = run_recipe(recipe, root, name, options.out and place(options.out))
    report(options, summary, lambda _: display.summary(summary, summary.get("out", ""), root))


def status_command(options: Namespace) -> None:
    from ..flows.history import read_runs

    root = workspace_of(options)
    if not root.is_dir():
        raise UserError(f"There is no workspace at {root}. `herder run` makes one, and --workspace names another.")
    artifacts: dict[str, dict[str, Any]] = {}
    stages = [own / "artifacts" / name for own in {root, local_side(root)} for name in file_names(own / "artifacts")]
    for stage in sorted(stages, key=lambda stage: stage.name):
        entry = artifacts.setdefault(stage.name, {"done": 0, "unfinished": 0, "bytes": 0, "seconds": 0.0})
        for folder in (stage / name for name in file_names(stage) if not name.endswith(".lock")):
            if folder.suffix == ".draft" or not (folder / MANIFEST).exists():
                entry["unfinished"] += 1
            else:
                manifest = read_json(folder / MANIFEST)
                entry["done"] += 1
                entry["bytes"] += sum(manifest["files"].values())
                entry["seconds"] += manifest["timing"]["seconds"]
    report(options, {"runs": read_runs(local_side(root)), "artifacts": artifacts}, display.status)
