"""The stages of curation. Each says what its result depends on, and imports its work only to do it."""

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from ..core.artifacts import Artifact, Outcome, Step, digest
from ..core.inputs import find_file, find_inputs
from ..core.recipe.corpus import Corpus, Dedup, Heuristics, Language
from ..core.workspace import Workspace
from .classify.stages import classify
from .jobs import Jobs, over_shards, with_jobs

FILTERS = Path(__file__).parent / "filters"


def extract_text(workspace: Workspace, config: Corpus) -> Artifact:
    from . import extract, read

    inputs = find_inputs(workspace, config.inputs)
    settings = {"reading": config.reading.keyed(), "extraction": config.extraction.keyed()}
    method = Step("text", read.VERSION, settings, {"extractor": extract.fingerprint(config.extraction)})

    def run(jobs: Jobs) -> Outcome:
        from . import ingest

        files = inputs.files()
        return ingest.run(jobs, files, config, method, files[len(inputs.found) :])

    found = {"files": inputs.key, "origins": digest([file.origin for file in inputs.found])}
    step = Step("extraction", method.version + 1, settings | {"limit": config.limit}, method.inputs | found)
    return with_jobs(workspace, "extraction", step, run)


def identify_languages(workspace: Workspace, config: Language, documents: Artifact) -> Artifact:
    model = find_file(config.model) if config.model else None
    identifier = model.fingerprint if model else f"py3langid {version('py3langid')}"
    step = Step("language", 1, config.keyed(), {"documents": documents.key, "model": identifier})
    return over_shards(workspace, "language", step, ".filters.language", documents, config, model, identifier)


def deduplicate(workspace: Workspace, config: Dedup, documents: Artifact) -> Artifact:
    step = Step("dedup", 1, config.keyed(), {"documents": documents.key})
    return over_shards(workspace, "dedup", step, ".dedup.stage", documents, config)


def apply_heuristics(workspace: Workspace, config: Heuristics, documents: Artifact) -> Artifact:
    words = find_file(config.dirty_words or str(FILTERS / "dirty_words.txt"))
    step = Step("heuristics", 1, config.keyed(), {"documents": documents.key, "words": words.fingerprint})
    return over_shards(workspace, "heuristics", step, ".filters.heuristics", documents, config, words)


def export_documents(workspace: Workspace, stages: Sequence[Artifact]) -> Artifact:
    step = Step("corpus", 1, inputs={"documents": stages[-1].key})
    return over_shards(workspace, "documents", step, ".export", stages[-1], stages)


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
