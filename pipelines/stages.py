"""The stages of curation. Each says what its result depends on, and imports its work only to do it."""

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from ..core.artifacts import Artifact, Draft, Outcome, Step
from ..core.inputs import find_file, find_inputs
from ..core.recipe.corpus import Corpus, Dedup, Heuristics, Language
from ..core.workspace import Workspace
from .classify.stages import classify
from .jobs import Jobs, over_shards

FILTERS = Path(__file__).parent / "filters"


def extract_text(workspace: Workspace, config: Corpus) -> Artifact:
    from . import extract, read

    inputs = find_inputs(workspace, config.inputs)
    settings = {"reading": config.reading.keyed(), "extraction": config.extraction.keyed()}
    method = Step("text", read.VERSION, settings, {"extractor": extract.fingerprint(config.extraction)})

    def work(draft: Draft) -> Outcome:
        from . import ingest

        return ingest.run(Jobs(workspace, draft), inputs.files(), config, method)

    step = Step("extraction", method.version, settings | {"limit": config.limit}, method.inputs | {"files": inputs.key})
    return workspace.build("extraction", step, work)


def identify_languages(workspace: Workspace, config: Language, documents: Artifact) -> Artifact:
    model = find_file(config.model) if config.model else None
    identifier = model.fingerprint if model else f"py3langid {version('py3langid')}"
    step = Step("language", 1, config.keyed(), {"documents": documents.key, "model": identifier})
    return workspace.build(
        "language", step, over_shards(workspace, ".filters.language", documents, config, model, identifier)
    )


def deduplicate(workspace: Workspace, config: Dedup, documents: Artifact) -> Artifact:
    step = Step("dedup", 1, config.keyed(), {"documents": documents.key})
    return workspace.build("dedup", step, over_shards(workspace, ".dedup.stage", documents, config))


def apply_heuristics(workspace: Workspace, config: Heuristics, documents: Artifact) -> Artifact:
    words = find_file(config.dirty_words or str(FILTERS / "dirty_words.txt"))
    step = Step("heuristics", 1, config.keyed(), {"documents": documents.key, "words": words.fingerprint})
    return workspace.build("heuristics", step, over_shards(workspace, ".filters.heuristics", documents, config, words))


def export_documents(workspace: Workspace, stages: Sequence[Artifact]) -> Artifact:
    step = Step("corpus", 1, inputs={"documents": stages[-1].key})
    return workspace.build("documents", step, over_shards(workspace, ".export", stages[-1], stages))


def curate(workspace: Workspace, config: Corpus) -> Artifact:
    """From input files to `documents/` and `dropped/`. A step whose settings are null is left out."""
    done = [extract_text(workspace, config)]
    if config.language:
        done.append(identify_languages(workspace, config.language, done[-1]))
    if config.dedup:
        done.append(deduplicate(workspace, config.dedup, done[-1]))
    if config.heuristics:
        done.append(apply_heuristics(workspace, config.heuristics, done[-1]))
    done += classify(workspace, config, done[-1])
    return export_documents(workspace, done)
