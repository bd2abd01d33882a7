"""The commands that train, sample or score."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..core.artifacts import MANIFEST, read_json
from ..core.errors import UserError
from ..core.imports import import_dialogs, import_preferences, import_prompts
from ..core.inputs import find_function, find_model, find_tokens
from ..core.publish import publish
from ..core.recipe.posttrain import Posttrain
from ..core.workspace import Workspace
from ..flows.recipe import follow_recipe, pretraining
from ..flows.summary import result_files, summarise
from ..models.posttrain import stages
from ..pipelines.tokens.stages import weigh_mix
from . import display
from .options import deliver, recipe_from, report, workspace_for


def pretrain_command(options: Namespace) -> None:
    settings: dict[str, Any] = {}
    if options.mix:
        manifest = Path(options.mix) / MANIFEST
        if not manifest.is_file() or read_json(manifest).get("stage") != "mix":
            raise UserError(f"{options.mix} is not the output of `herder mix`.")
        settings["mix"] = read_json(manifest)["config"]
    recipe, tokens = recipe_from(options, settings), find_tokens(options.corpus)
    with workspace_for(options, recipe) as workspace:
        done = pretraining(workspace, recipe, tokens, weigh_mix(workspace, recipe.mix, tokens))
        logs = {f"logs/{stage.metrics['stage']}.jsonl": stage.path / "log.jsonl" for stage in done}
        deliver(options, done[-1], done[-1].files("model/") | logs, pretraining=[stage.metrics for stage in done])


@contextmanager
def stage(options: Namespace, settings: dict[str, Any] | None = None) -> Iterator[tuple[Workspace, Posttrain, int]]:
    recipe = recipe_from(options, settings)
    with workspace_for(options, recipe) as workspace:
        yield workspace, recipe.posttrain or Posttrain(), recipe.seed


def sft_command(options: Namespace) -> None:
    with stage(options) as (workspace, config, seed):
        dialogs = import_dialogs(workspace, options.data, validation=options.eval, limit=options.limit)
        tuned = stages.finetune(workspace, config.sft, find_model(options.model), [dialogs], seed)
        deliver(options, tuned, data=dialogs.counts)


def reward_command(options: Namespace) -> None:
    with stage(options) as (workspace, config, seed):
        pairs = import_preferences(workspace, options.data, validation=options.eval, limit=options.limit)
        reward = stages.train_reward_model(workspace, config.reward, find_model(options.model), [pairs], seed)
        deliver(options, reward, data=pairs.counts)


def dpo_command(options: Namespace) -> None:
    with stage(options) as (workspace, config, seed):
        pairs = import_preferences(workspace, options.data, validation=options.eval, limit=options.limit)
        aligned = stages.align(workspace, config.dpo, find_model(options.model), pairs, seed, bool(options.eval))
        deliver(options, aligned, data=pairs.counts)


def score_command(options: Namespace) -> None:
    with stage(options) as (workspace, _, _):
        pairs = import_preferences(workspace, options.data, limit=options.limit)
        deliver(options, stages.score_preferences(workspace, find_model(options.model), pairs), data=pairs.counts)


def sample_command(options: Namespace) -> None:
    with stage(options, {"posttrain.sampling.k": options.k}) as (workspace, config, seed):
        prompts = import_prompts(workspace, options.prompts, limit=options.limit)
        model, reward = find_model(options.model), options.reward and find_model(options.reward)
        samples = stages.rejection_sample(workspace, config.sampling, model, reward, prompts, seed=seed)
        # With no reward model nothing has been picked.
        deliver(options, samples, samples.files("" if reward else "samples"), data=prompts.counts)


def eval_command(options: Namespace) -> None:
    with stage(options, {"posttrain.rule": options.rule}) as (workspace, config, seed):
        if bool(options.reward) == bool(options.rule) and (options.rule or not config.rule):
            raise UserError("Say what scores the answers: either --rule or --reward.")
        judge = find_model(options.reward) if options.reward else find_function(config.rule or "")
        prompts = import_prompts(workspace, options.task, limit=options.limit)
        model, asked = find_model(options.model), prompts.part("train.jsonl")
        deliver(options, stages.evaluate(workspace, config.evaluation, model, asked, judge, seed), data=prompts.counts)


def posttrain_command(options: Namespace) -> None:
    settings = {f"posttrain.{name}": getattr(options, name) for name in ("model", "dialogs", "prompts", "rule")}
    recipe = recipe_from(options, {"posttrain": {}, **settings, "posttrain.preferences.files": options.data})
    recipe = recipe.model_copy(update={"corpus": None, "pretrain": None})
    with workspace_for(options, recipe) as workspace:
        result = follow_recipe(workspace, recipe)
        publish(Path(options.out), summary := summarise(result), result_files(result))
        report(options, summary, lambda _: display.summary(summary, options.out, None))
