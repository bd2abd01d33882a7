"""Walk a recipe without doing its work, to see what is cached, what would run, and why."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..core.artifacts import Artifact, Draft
from ..core.recipe.schema import Recipe
from ..core.storage import local_side
from ..core.workspace import DryRun, Visit
from .estimates import estimate
from .history import read_runs
from .recipe import follow_recipe
from .sizing import training_size


def as_written(value: object) -> str:
    """As in a recipe: `null` and `true`, and text without quotes."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def changes(old: Any, new: Any, name: str = "") -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from changes(old.get(key), new.get(key), f"{name}.{key}".lstrip("."))
    elif old != new:
        yield f"{name}: {as_written(old)} → {as_written(new)}"


def reason(visit: Visit, before: Artifact | None) -> str:
    if visit.artifact.path.with_suffix(".draft").exists() or Draft(visit.artifact.path).scratch.exists():
        return "resumes"
    if visit.artifact.path.exists():
        return visit.artifact.damage or "another run has just made it"
    if not (before and before.done):
        return "new"
    inputs = [name for name, key in visit.step.inputs.items() if before.manifest["inputs"].get(name) != key]
    found = [*changes(before.manifest["config"], visit.step.config), *(f"its {name} changed" for name in inputs)]
    return "; ".join(found) or "herder changed"


def plan(recipe: Recipe, root: Path) -> dict[str, Any]:
    size, workspace = training_size(recipe), DryRun(root, recipe.engine)
    if not recipe.needs():
        follow_recipe(workspace, recipe)
    earlier = {
        step["title"]: Artifact(path, step["key"])
        for run in read_runs(local_side(root))
        for step in run["steps"]
        for folder in (local_side(root), root)
        if (path := folder / "artifacts" / step["stage"] / step["key"]).exists()
    }
    steps = [
        visit.describe() | ({} if visit.cached else {"why": reason(visit, earlier.get(visit.title))})
        for visit in workspace.visits
    ]
    whole = None if recipe.needs() else estimate(recipe, workspace.root)
    return {"needs": recipe.needs(), "pretraining": size, "estimate": whole, "steps": steps}
