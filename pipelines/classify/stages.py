"""The stages between the heuristics and the export."""

from pathlib import Path

from ...core.artifacts import Artifact, Step
from ...core.inputs import find_file
from ...core.recipe.classifiers import Classification, Quality
from ...core.workspace import Workspace
from ..jobs import over_shards


def score_quality(workspace: Workspace, config: Quality, documents: Artifact) -> Artifact:
    model = find_file(config.model or str(Path(__file__).with_name("quality.ftz")))
    step = Step(
        "quality",
        1,
        config.keyed() | {"own": not config.model},
        {"documents": documents.key, "model": model.fingerprint},
    )
    return over_shards(workspace, "quality", step, ".classify.quality", documents, config, model)


def classify(workspace: Workspace, config: Classification, documents: Artifact) -> list[Artifact]:
    return [score_quality(workspace, config.quality, documents)] if config.quality else []
