"""The commands for one part of building a corpus."""

from argparse import Namespace
from typing import Any

from ..core.recipe.classifiers import Classification
from ..core.recipe.schema import Recipe
from ..pipelines.stages import curate
from .options import deliver, recipe_from, workspace_for

STEPS = ("block", "language", "dedup", "heuristics", "filters", "redaction", *Classification.model_fields)


def corpus_recipe(options: Namespace, steps: tuple[str, ...], settings: dict[str, Any] | None = None) -> Recipe:
    given = {"corpus.inputs": options.inputs, "corpus.limit": options.limit}
    given["corpus.dedup.minhash.against"] = getattr(options, "against", None)
    recipe = recipe_from(options, given | (settings or {}))
    assert recipe.corpus
    changes: dict[str, Any] = {step: () if step == "filters" else None for step in STEPS if step not in steps}
    # Dedup needs languages, but drops none.
    if "dedup" in steps and "heuristics" not in steps and recipe.corpus.language:
        changes["language"] = recipe.corpus.language.model_copy(update={"keep": (), "min_score": 0.0})
    return recipe.model_copy(update={"corpus": recipe.corpus.model_copy(update=changes)})


def curate_only(options: Namespace, steps: tuple[str, ...]) -> None:
    recipe = corpus_recipe(options, steps)
    assert recipe.corpus
    with workspace_for(options, recipe) as workspace:
        deliver(options, curate(workspace, recipe.corpus), config=recipe.corpus.keyed())


def extract_command(options: Namespace) -> None:
    curate_only(options, ())


def dedup_command(options: Namespace) -> None:
    curate_only(options, ("language", "dedup"))
