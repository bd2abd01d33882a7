"""`herder posttrain` and `herder curate`."""

from argparse import Namespace
from typing import Any

from ..core.imports import import_dialogs
from ..core.inputs import find_model
from ..core.publish import claim
from ..core.recipe.dialogs import Curation
from ..core.recipe.posttrain import Posttrain
from ..core.recipe.schema import Recipe
from ..core.recipe.unattended import Follow
from ..core.storage import place
from ..flows.run import run_recipe
from ..models.curate.stages import curate_dialogs
from . import display
from .options import deliver, keep_inputs, recipe_from, report, workspace_for


def recipe_with(options: Namespace, settings: dict[str, Any]) -> Recipe:
    shared = {"judge.model": options.judge, "judge.server.url": options.url, "reward_model": options.reward}
    own = {f"posttrain.{name}": value for name, value in (shared | settings).items()}
    return recipe_from(options, {"posttrain": {}} | own)


def posttrain_command(options: Namespace) -> None:
    keep_inputs(options)
    settings = {name: getattr(options, name) for name in ("model", "dialogs", "prompts", "rule", "limit")}
    recipe = recipe_with(options, settings | {"preferences.files": options.data})
    recipe = recipe.model_copy(update={"corpus": None, "pretrain": None, "follow": Follow(labels=recipe.follow.labels)})
    out = place(options.out)
    summary = run_recipe(recipe, options.workspace or claim(out), out.name, out)
    report(options, summary, lambda _: display.summary(summary, options.out, None))


def curate_command(options: Namespace) -> None:
    recipe = recipe_with(options, {"curation.benchmarks": options.benchmarks})
    config = recipe.posttrain or Posttrain()
    with workspace_for(options, recipe) as workspace:
        dialogs = import_dialogs(workspace, options.data, limit=options.limit, skip=config.skip_bad_rows)
        reward = find_model(config.reward_model) if config.reward_model else None
        curated = curate_dialogs(workspace, config.curation or Curation(), [dialogs], reward, config.judge)
        deliver(options, curated, data=dialogs.counts)
