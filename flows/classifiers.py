"""From examples to a measured classifier."""

import numpy as np

from ..core.artifacts import Artifact, Draft, Outcome, Step
from ..core.jsonl import read_jsonl, write_jsonl
from ..core.recipe.classifiers import Classifier
from ..core.workspace import Workspace
from ..models.classifier.stages import HELD_OUT, train_classifier
from ..pipelines.classify.models import find_classifier


def make_classifier(
    workspace: Workspace, config: Classifier, data: Artifact, seed: int = 0
) -> tuple[Artifact, Artifact]:
    """The model, and its report."""
    trials = [train_classifier(workspace, config, data, fold, seed) for fold in range(config.folds or 1)]
    final = train_classifier(workspace, config, data, None, seed) if config.folds else trials[0]
    return final, measure_classifier(workspace, config, data, trials)


def measure_classifier(workspace: Workspace, config: Classifier, data: Artifact, trials: list[Artifact]) -> Artifact:
    models = [find_classifier(workspace, trial.model.path, config.transformer.max_tokens) for trial in trials]

    def work(draft: Draft) -> Outcome:
        from ..pipelines.classify.evaluation import measure, predictions

        classes, folds = list(data.metrics.get("classes", ())), [read_jsonl(t.path / HELD_OUT) for t in trials]
        parts = [predictions(m, own, classes, workspace.artifacts) for m, own in zip(models, folds, strict=True) if own]
        rows, found = [row for own in folds for row in own], np.concatenate(parts)
        said = [dict(zip(classes, own, strict=True)) if classes else own[0] for own in found.tolist()]
        write_jsonl(draft.path / HELD_OUT, (row | {"predicted": own} for row, own in zip(rows, said, strict=True)))
        metrics = {"kind": config.kind, **data.metrics, "held_out": len(rows), "folds": len(trials)}
        return {"counts": data.counts, "metrics": metrics | measure(found, rows, data.metrics)}

    inputs = {"models": [trial.key for trial in trials], "precision": models[0].precision}
    return workspace.build("held-out metrics", Step("classifier-report", 1, inputs=inputs), work)
