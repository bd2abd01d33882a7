"""A training stage once for each of its variants, and their average."""

from collections.abc import Callable

from ...core.artifacts import Artifact
from ...core.recipe.training import Training
from ...core.workspace import Workspace
from ...models.posttrain.stages import average_models


def train_variants[Settings: Training](
    workspace: Workspace, config: Settings, train: Callable[[Settings], Artifact], data: Artifact
) -> tuple[Artifact, Artifact]:
    """The stage's model, and its first variant. Averages are measured on the held-out rows of `data`."""
    variants = config.each_variant()
    if len(variants) == 1:
        only = train(variants[0])
        return only, only
    trained = []
    for number, variant in enumerate(variants, 1):
        with workspace.titled(f"variant {number}"):
            trained.append(train(variant))
    models = [artifact.model for artifact in trained]
    mean = average_models(workspace, models, None, data.part("validation.jsonl"), config.average == "greedy")
    return mean, trained[0]
