"""The stages between the heuristics and the export."""

from ...core.artifacts import Artifact, Step
from ...core.recipe.classifiers import ROLES, Classification, Scorer
from ...core.workspace import Workspace
from ..decontaminate.stages import decontaminate, index_benchmarks
from ..jobs import over_shards
from .judges import find_judges


def apply_classifier(workspace: Workspace, role: str, config: Scorer, documents: Artifact) -> Artifact:
    judges = find_judges(workspace, role, config)
    models = [{language: model.key for language, model in judge.models.items()} for judge in judges]
    step = Step(role, 2, config.keyed(), {"documents": documents.key, "model": models})
    return over_shards(workspace, role, step, ".classify.scoring", documents, role, judges)


def classify(workspace: Workspace, config: Classification, documents: Artifact) -> list[Artifact]:
    done = [documents]
    # A bad row in a benchmark should not come to light after the classifiers' work.
    benchmarks = config.decontamination and index_benchmarks(workspace, config.decontamination)
    for role in ROLES:
        if own := getattr(config, role):
            done.append(apply_classifier(workspace, role, own, done[-1]))
    if config.decontamination and benchmarks:
        done.append(decontaminate(workspace, config.decontamination, benchmarks, done[-1]))
    return done[1:]
