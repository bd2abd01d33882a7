"""A model, and perhaps a second one, on several tasks."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..core.artifacts import FORMAT, Artifact, Source, digest
from ..core.documents import add_counts
from ..core.errors import UserError
from ..core.recipe.schema import Recipe
from ..core.recipe.training import Decoding
from ..core.workspace import Workspace
from ..models.evaluate.stages import ANSWERS, COMPARISON, Scorer, answer_task, compare_models, evaluate_task
from ..models.evaluate.tasks import POOLED, Task
from ..models.judge.judging import Referee


@dataclass(frozen=True)
class Evaluated:
    task: Task
    model: Artifact
    versus: Artifact | None = None
    comparison: Artifact | None = None


def evaluate_models(
    workspace: Workspace,
    recipe: Recipe,
    tasks: Sequence[Task],
    model: Source,
    versus: Source | None = None,
    scorer: Scorer | None = None,
) -> list[Evaluated]:
    """The scorer is for plain prompts. A judge also decides what is a refusal."""
    if not scorer and (unscored := [task.name for task in tasks if task.kind == "prompts"]):
        raise UserError(
            f"{unscored[0]} holds prompts with nothing to check the answers against. "
            "Say what scores them: --rule, --reward or --judge."
        )
    return [evaluate_one(workspace, recipe, task, model, versus, scorer) for task in tasks]


def evaluate_one(
    workspace: Workspace, recipe: Recipe, task: Task, model: Source, versus: Source | None, scorer: Scorer | None
) -> Evaluated:
    usual, scorer = usual_decoding(recipe), scorer if is_for(scorer, task) else None
    chooser = scorer if versus and isinstance(scorer, Referee) and task.kind == "prompts" else None

    def one_model(workspace: Workspace, source: Source) -> Artifact:
        if chooser:
            return answer_task(workspace, recipe.eval, source, task, recipe.seed, usual)
        return evaluate_task(workspace, recipe.eval, source, task, recipe.seed, usual, scorer)

    first = one_model(workspace, model)
    if not versus:
        return Evaluated(task, first)
    second = workspace.flow("versus", one_model, versus)
    return Evaluated(task, first, second, compare_models(workspace, task, first, second, chooser))


def usual_decoding(recipe: Recipe) -> Decoding | None:
    return recipe.posttrain.evaluation if recipe.posttrain else None


def is_for(scorer: Scorer | None, task: Task) -> bool:
    return task.kind == "prompts" or (task.kind == "refusal" and isinstance(scorer, Referee))


def answer_files(results: Sequence[Evaluated]) -> dict[str, Path]:
    files = {}
    for result in results:
        parts = {"answers": result.model, "versus": result.versus, "comparison": result.comparison}
        for name, artifact in parts.items():
            if artifact:
                place = f"{name}.jsonl" if result.task.name == POOLED else f"{name}/{result.task.name}.jsonl"
                files[place] = artifact.path / (COMPARISON if name == "comparison" else ANSWERS)
    return files


def describe_task(result: Evaluated) -> dict[str, Any]:
    def own(artifact: Artifact) -> dict[str, Any]:
        return artifact.metrics | {"counts": artifact.counts}

    others = {"versus": result.versus, "comparison": result.comparison}
    return own(result.model) | {name: own(artifact) for name, artifact in others.items() if artifact}


def manifest_of(results: Sequence[Evaluated], recipe: Recipe) -> dict[str, Any]:
    """`metrics` are those of the prompts that a rule or a reward model scored."""
    made = [own for result in results for own in (result.model, result.versus, result.comparison) if own]
    imported = [result.task.imported for result in results if result.task.imported]
    pooled = next((result.model.metrics for result in results if result.task.name == POOLED), {})
    names = {"length": "length", "stop_rate": "stop_rate", "accuracy": "pass_rate", "reward": "reward"}
    return {
        "format": FORMAT,
        "stage": "evaluation",
        "key": digest([artifact.key for artifact in made]),
        "config": recipe.eval.keyed("judge")
        | recipe.eval.decoding(usual_decoding(recipe)).keyed()
        | {"seed": recipe.seed},
        "inputs": {result.task.name: result.model.key for result in results},
        "data": add_counts(artifact.counts for artifact in imported),
        "counts": add_counts(result.model.counts for result in results),
        "metrics": {shown: pooled[name] for name, shown in names.items() if name in pooled},
        "tasks": {result.task.name: describe_task(result) for result in results},
        "notices": [notice for artifact in imported for notice in artifact.manifest["notices"]],
    }
