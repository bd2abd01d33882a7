"""The commands that train, sample or score."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..core.artifacts import Artifact
from ..core.batches import rows_of
from ..core.errors import UserError
from ..core.imports import import_answers, import_dialogs, import_preferences, import_prompts
from ..core.inputs import find_model
from ..core.lineage import trace
from ..core.recipe.posttrain import Posttrain
from ..core.workspace import Workspace
from ..flows.posttrain.variants import train_variants
from ..models.evaluate.layouts import layout_for
from ..models.posttrain import stages
from ..models.verify.finding import find_verifier
from . import display
from .options import deliver, recipe_from, report, workspace_for
from .terminal import say


@contextmanager
def stage(options: Namespace) -> Iterator[tuple[Workspace, Posttrain, int]]:
    recipe = recipe_from(options)
    with workspace_for(options, recipe) as workspace:
        yield workspace, recipe.posttrain or Posttrain(), recipe.seed


def reading(options: Namespace, config: Posttrain) -> dict[str, Any]:
    return {"limit": options.limit, "skip": config.skip_bad_rows}


def training_command(options: Namespace) -> None:
    if not (options.out or options.dry_run):
        raise UserError(f"Name a folder for the model with --out. See `herder {options.command} --help`.")
    options.out = None if options.dry_run else options.out
    name, read = ("dialogs", import_dialogs) if options.command == "sft" else ("preferences", import_preferences)
    with stage(options) as (workspace, config, seed):
        data = read(workspace, options.data, validation=options.eval, **reading(options, config))
        model, settings = find_model(options.model), getattr(config, options.command)
        if options.dry_run:
            from ..models.posttrain.preview import preview

            found = preview(model, rows_of([data], name), settings)
            return report(options, {"stage": options.command, "data": data.counts, **found}, show_preview)

        def train(variant: Any) -> Artifact:
            if options.command == "dpo":
                return stages.align(workspace, variant, model, data, seed, bool(options.eval))
            fit = stages.finetune if options.command == "sft" else stages.train_reward_model
            return fit(workspace, variant, model, [data], seed)

        trained, _ = train_variants(workspace, settings, train, data)
        deliver(options, trained, data=data.counts, lineage=trace(workspace.visits, trained, [model]))


sft_command = reward_command = dpo_command = training_command


def show_preview(found: dict[str, Any]) -> None:
    marked = "the token at which the score is read" if found["stage"] == "reward" else "the trained tokens"
    order = "" if found["stage"] == "sft" else ", best answer first"
    say(f"The first example{order}. [[ ]] marks {marked}.")
    for runs in found["example"]:
        say("\n" + "".join(f"[[{run['text']}]]" if run["trained"] else run["text"] for run in runs))
    display.stage(found, None)


def score_command(options: Namespace) -> None:
    with stage(options) as (workspace, config, _):
        answers = import_answers(workspace, options.data, **reading(options, config))
        deliver(options, stages.score_answers(workspace, find_model(options.model), answers), data=answers.counts)


def average_command(options: Namespace) -> None:
    with stage(options) as (workspace, config, _):
        checks = import_answers(workspace, options.eval, **reading(options, config)) if options.eval else None
        models = list(map(find_model, options.models))
        rows = checks.part("answers.jsonl") if checks else None
        mean = stages.average_models(workspace, models, options.weights, rows, options.greedy)
        deliver(options, mean, data=checks and checks.counts, lineage=trace(workspace.visits, mean, models))


def sample_command(options: Namespace) -> None:
    settings = {"sampling.k": options.k, "rule": options.rule, "sampling.gate": options.rule and True}
    recipe = recipe_from(options, {f"posttrain.{name}": value for name, value in settings.items()})
    config = recipe.posttrain or Posttrain()
    with workspace_for(options, recipe) as workspace:
        rule = find_verifier(config.rule, recipe.eval.sandbox) if config.rule and config.sampling.gate else None
        layout = layout_for(config.rule if rule else None)
        prompts = import_prompts(workspace, options.prompts, layout=layout, **reading(options, config))
        model = find_model(options.model)
        reward = options.reward and find_model(options.reward)
        samples = stages.rejection_sample(workspace, config.sampling, model, reward, prompts, None, recipe.seed, rule)
        # With neither, nothing has been picked.
        deliver(options, samples, samples.files("" if reward or rule else "samples"), data=prompts.counts)
