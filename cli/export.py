"""`herder export`."""

from argparse import Namespace
from pathlib import Path

from ..core.artifacts import Artifact, Source
from ..core.errors import UserError
from ..core.imports import import_prompts
from ..core.inputs import find_model
from ..core.lineage import manifest_beside, origin, trace
from ..core.progress import announce
from ..core.recipe.posttrain import Posttrain
from ..core.recipe.schema import Recipe
from ..core.workspace import Workspace
from ..models.export import stages
from .options import deliver, recipe_from, workspace_for


def compare(options: Namespace, recipe: Recipe, workspace: Workspace, model: Source) -> Artifact | None:
    """The output of the rounds brings its own reward model and prompts."""
    files, out = manifest_beside(model).get("files", {}), Path(model.path).parent
    reward = options.reward or ("reward/config.json" in files and out / "reward")
    prompts = options.prompts or ("answers.jsonl" in files and [str(out / "answers.jsonl")])
    if not (reward and prompts):
        if options.reward or options.prompts:
            raise UserError("Comparing reward scores takes both --reward and --prompts.")
        announce("FP8 is not checked", "--reward and --prompts would compare reward scores before and after")
        return None
    asked = import_prompts(workspace, prompts, limit=options.limit)
    decoding = (recipe.posttrain or Posttrain()).sampling
    check = stages.check_fp8(workspace, recipe.export, decoding, model, find_model(reward), asked, recipe.seed)
    if check.metrics["shifted"]:
        announce("FP8 has shifted the reward scores", "Read comparison.jsonl before you ship this model")
    return check


def export_command(options: Namespace) -> None:
    if (options.reward or options.prompts) and not options.fp8:
        raise UserError("--reward and --prompts are for checking --fp8.")
    recipe = recipe_from(options)
    adapted = stages.find_adapter(options.model, options.base)
    with workspace_for(options, recipe) as workspace:
        if adapted:
            merged = stages.merge(workspace, *adapted)
            model = merged.model
            lineage = trace(workspace.visits, merged, adapted[::-1])
        else:
            lineage = origin(model := find_model(options.model))
        check = compare(options, recipe, workspace, model) if options.fp8 else None
        rounds = manifest_beside(model).get("post_training")
        about = stages.About(Path(options.out).absolute().name, lineage, rounds, check)
        exported = stages.export(workspace, model, recipe.export.fp8_format if options.fp8 else None, about)
        deliver(options, exported, exported.files() | (check.files() if check else {}), lineage=lineage)
