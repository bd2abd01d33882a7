"""What all experiments share: the corpus as short runs need it, the present mix, and one way to measure a model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from ...core.artifacts import Artifact, Draft, Outcome, Source, Step
from ...core.errors import UserError
from ...core.recipe.mix import Mix
from ...core.recipe.pretrain import Pretrain
from ...core.recipe.schema import Recipe
from ...core.workspace import Workspace
from ...models.evaluate.stages import evaluate_task
from ...models.evaluate.tasks import Task, find_tasks
from ...models.pretrain.stages import pretrain, validate
from ...models.scaling.shards import PIECE, count_vocabulary, cut_corpus
from ...models.scaling.sizes import ONE_STAGE, Design, length_for
from ...pipelines.tokens.stages import check_budget, weigh_mix

LIKELIHOODS, SCORES = ("choice", "cloze", "perplexity"), ("nll", "accuracy")


@dataclass(frozen=True)
class Measured:
    loss: float
    """The groups' losses, weighted."""
    losses: dict[str, float]
    benchmarks: dict[str, dict[str, float]]

    def columns(self) -> dict[str, float]:
        scores = {f"{task}_{name}": value for task, own in self.benchmarks.items() for name, value in own.items()}
        return {"loss": self.loss, **{f"loss_{group}": loss for group, loss in self.losses.items()}, **scores}


def mean_losses(runs: Sequence[Measured]) -> dict[str, float]:
    return {group: fmean(run.losses[group] for run in runs) for group in runs[0].losses}


def tidy(weights: dict[str, float]) -> dict[str, float]:
    """As shares that are short enough to read."""
    return {group: float(f"{weight / sum(weights.values()):.3g}") for group, weight in weights.items()}


def tasks_of(workspace: Workspace, recipe: Recipe) -> list[Task]:
    config = recipe.scaling
    tasks = find_tasks(workspace, recipe.eval, config.tasks, config.examples) if config.tasks else []
    if others := [f"{task.name} is of the kind {task.kind}" for task in tasks if task.kind not in LIKELIHOODS]:
        raise UserError(
            f"{'; '.join(others)}. Small models need multiple choice, cloze or plain text, which have an NLL."
        )
    return tasks


class Lab:
    def __init__(
        self, workspace: Workspace, recipe: Recipe, corpus: Source, tokens: float, tasks: Sequence[Task] = ()
    ) -> None:
        """`tokens` are those of the shortest runs, roughly."""
        self.workspace, self.recipe, self.config = workspace, recipe, recipe.scaling
        self.tasks, given = tasks, recipe.pretrain or Pretrain()
        self.design = Design(
            count_vocabulary(Path(corpus.path)),
            self.config.length or length_for(tokens),
            self.config.batch_tokens,
            self.config.peak_rate,
            given.model.model_dump(include={"rope_theta", "tie_embeddings"}, exclude_defaults=True),
            given.optimizer.model_dump(include={"weight_decay", "max_gradient_norm"}, exclude_defaults=True),
        )
        self.piece = max(PIECE, 4 * self.design.length)
        self.pieces = self.cut(corpus)
        self.tokens = Source(str(self.pieces.path), self.pieces.key)
        self.mix = self.weigh(recipe.mix.weights)
        self.weights: dict[str, float] = self.mix.metrics["weights"]
        self.held_out = [group for group, size in self.mix.metrics["validation_tokens"].items() if size > 1]
        if not set(self.held_out) & set(self.weights):
            raise UserError(
                f"No document of the mix is held out, so there is no loss to compare. mix.validation is "
                f"{recipe.mix.validation:g}: raise it, as in --set mix.validation=0.2."
            )
        self.notices = [
            f"No document of {group} is held out, so its loss does not count. Raise mix.validation."
            for group in self.weights
            if group not in self.held_out
        ]

    def cut(self, corpus: Source) -> Artifact:
        """The result is a folder of token shards, and also serves as a tokenizer's artifact."""

        def work(draft: Draft) -> Outcome:
            cut_corpus(Path(corpus.path), self.piece, draft.path)
            return {}

        step = Step("pieces", 1, {"longest": self.piece}, {"tokens": corpus.key})
        return self.workspace.build("pieces", step, work)

    def weigh(self, weights: dict[str, float], phase: str = "initial", tokens: Source | None = None) -> Artifact:
        config = self.recipe.mix.model_copy(
            update={"weights": weights, "changes": (), "long_context": {}, "annealing": {}}
        )
        return weigh_mix(self.workspace, config, tokens or self.tokens, phase)

    def most_tokens(self, mix: Artifact) -> int:
        """What a mix gives within `mix.max_epochs`."""
        supply = check_budget(self.workspace, self.recipe.mix, self.tokens, {"initial": mix}, {"initial": 0})
        return supply.metrics["max_tokens"]

    def named_weights(self) -> dict[str, float]:
        """The present shares, in order, with the groups of weight 0, which keep their documents from the others."""
        return dict.fromkeys(self.recipe.mix.weights, 0.0) | self.weights

    def plan(self, settings: dict[str, Any]) -> Pretrain:
        """Models are measured afterwards, all on the present mix's groups, so training measures nothing."""
        return Pretrain.model_validate(ONE_STAGE | {"validation": {"tokens": 0}} | settings)

    def train(self, config: Pretrain, mix: Artifact, seed: int) -> Artifact:
        """The initial stage only."""
        config = config.model_copy(update={"annealing": None})
        return pretrain(self.workspace, config, Mix(), self.tokens, {"initial": mix}, seed)[0]

    def measure(self, trained: Artifact, weights: Mapping[str, float]) -> Measured:
        most = self.config.validation_tokens
        found = validate(self.workspace, trained.model, self.tokens, self.mix, self.design.length, most)
        losses = found.metrics["validation_loss"]
        loss = float(np.average(list(losses.values()), weights=[weights.get(group, 0) for group in losses]))
        benchmarks = {}
        for task in self.tasks:
            metrics = evaluate_task(self.workspace, self.recipe.eval, trained.model, task, self.recipe.seed).metrics
            benchmarks[task.name] = {name: metrics[name] for name in SCORES if name in metrics}
        return Measured(loss, losses, benchmarks)

    def seeds(self, count: int) -> range:
        return range(self.recipe.seed, self.recipe.seed + count)
