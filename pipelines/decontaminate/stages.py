"""The stages of decontamination."""

from pathlib import Path

from ...core.artifacts import Artifact, Draft, Outcome, Step
from ...core.inputs import find_inputs
from ...core.recipe.classifiers import Decontamination
from ...core.workspace import Workspace
from ..jobs import over_shards

STAGE, REPORT = "decontamination", "contamination.jsonl"


def index_benchmarks(workspace: Workspace, config: Decontamination) -> Artifact:
    tests, training = find_inputs(workspace, config.benchmarks), find_inputs(workspace, config.training_sets)

    def work(draft: Draft) -> Outcome:
        from .building import build

        return build(tests.files(), training.files(), config, draft.path)

    step = Step("benchmarks", 1, config.keyed("remove"), {"benchmarks": tests.key, "training_sets": training.key})
    return workspace.build("benchmarks", step, work)


def decontaminate(workspace: Workspace, config: Decontamination, benchmarks: Artifact, documents: Artifact) -> Artifact:
    step = Step(STAGE, 1, config.keyed(), {"documents": documents.key, "benchmarks": benchmarks.key})
    return over_shards(workspace, STAGE, step, ".decontaminate.search", documents, config, benchmarks, step.key)


def report_of(workspace: Workspace, corpus: Artifact) -> Path | None:
    """Each example that shares an n-gram with the corpus, if it was searched."""
    search = corpus.metrics["funnel"].get(STAGE)
    return workspace.artifacts / STAGE / search["key"] / REPORT if search else None
