"""`init`, `plan`, `run` and `status`."""

from argparse import Namespace
from pathlib import Path

from ..core.errors import UserError
from ..core.publish import PRIVATE
from ..core.recipe.editors import write_with_schema
from ..core.recipe.load import PRESETS, preset_names
from ..core.recipe.schema import Recipe
from ..core.storage import local_side, place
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
    write_with_schema(path, (PRESETS / f"{options.preset}.yaml").read_text("utf-8"))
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
    from ..flows.garbage.inventory import take_stock
    from ..flows.history import read_runs

    root = workspace_of(options)
    if not root.is_dir():
        raise UserError(f"There is no workspace at {root}. `herder run` makes one, and --workspace names another.")
    report(options, {"runs": read_runs(local_side(root)), "artifacts": take_stock(root)}, display.status)
