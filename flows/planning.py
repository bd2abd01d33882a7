"""Walk a recipe without doing its work, to see what is cached, what would run, and why."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..core.artifacts import Artifact, Draft
from ..core.inputs import find_model
from ..core.recipe.mix import Tokenizer
from ..core.recipe.schema import Recipe
from ..core.schedule import stages
from ..core.storage import local_side
from ..core.workspace import DryRun, Visit
from .estimates import estimate
from .history import read_runs
from .recipe import follow_recipe


def training_size(recipe: Recipe) -> dict[str, Any] | None:
    if not recipe.pretrain:
        return None
    tokenizer = recipe.tokenizer or Tokenizer()
    vocabulary = tokenizer.vocabulary + tokenizer.special_tokens
    if tokenizer.name:
        from ..pipelines.tokens.tokenizer import read_named

        vocabulary = read_named(find_model(tokenizer.name, "tokenizer"))[0].get_vocab_size()
    phases = stages(recipe.pretrain)
    by_stage = {
        name: {"steps": sum(p.steps for p in own), "tokens": sum(p.tokens for p in own)} for name, own in phases.items()
    }
    parameters, tokens = recipe.pretrain.model.parameters(vocabulary), sum(s["tokens"] for s in by_stage.values())
    return {"parameters": parameters, "tokens": tokens, "flops": 6.0 * parameters * tokens, "stages": by_stage}


def changes(old: Any, new: Any, name: str = "") -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from changes(old.get(key), new.get(key), f"{name}.{key}".lstrip("."))
    elif old != new:
        yield f"{name}: {old} → {new}"


def reason(visit: Visit, before: Artifact | None) -> str:
    if visit.artifact.path.with_suffix(".draft").exists() or Draft(visit.artifact.path).scratch.exists():
        return "resumes"
    if visit.artifact.path.exists():
        return "some of its files are missing"
    if not (before and before.done):
        return "new"
    inputs = [name for name, key in visit.step.inputs.items() if before.manifest["inputs"].get(name) != key]
    found = [*changes(before.manifest["config"], visit.step.config), *(f"its {name} changed" for name in inputs)]
    return "; ".join(found) or "herder changed"


def plan(recipe: Recipe, root: Path) -> dict[str, Any]:
    workspace = DryRun(root, recipe.engine)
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
    return {"needs": recipe.needs(), "pretraining": training_size(recipe), "estimate": whole, "steps": steps}
