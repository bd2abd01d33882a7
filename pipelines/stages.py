"""The stages of curation. Each says what its result depends on, and imports its work only to do it."""

from collections.abc import Container, Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from ..core.artifacts import Artifact, Outcome, Step, digest
from ..core.files import find_files
from ..core.inputs import absolute, find_corpus, find_file, find_function, find_inputs
from ..core.recipe.corpus import Corpus, Dedup, Language
from ..core.recipe.filters import Block, Filter, Heuristics, Redaction
from ..core.workspace import DryRun, Workspace
from .classify.stages import classify
from .jobs import Jobs, over_shards, with_jobs

FILTERS = Path(__file__).parent / "filters"


def extract_text(workspace: Workspace, config: Corpus, only: Container[str] | None = None) -> Artifact:
    from . import extract, read

    inputs = find_inputs(workspace, config.inputs, only)
    settings = {"reading": config.reading.keyed(), "extraction": config.extraction.keyed()}
    method = Step("text", read.VERSION, settings, {"extractor": extract.fingerprint(config.extraction)})

    def run(jobs: Jobs) -> Outcome:
        from . import ingest

        files = inputs.files()
        return ingest.run(jobs, files, config, method, files[len(inputs.found) :])

    found = {"files": inputs.key, "origins": config.by_input and digest([file.origin for file in inputs.found])}
    step = Step("extraction", method.version + 1, settings | {"limit": config.limit}, method.inputs | found)
    return with_jobs(workspace, "extraction", step, run)


def apply_block_lists(workspace: Workspace, config: Block, documents: Artifact) -> Artifact:
    domains, urls = (find_files(list(map(absolute, names))) for names in (config.domains, config.urls))
    lists = digest([[[file.name, file.fingerprint] for file in files] for files in (domains, urls)])
    step = Step("blocking", 1, inputs={"documents": documents.key, "lists": lists})
    return over_shards(workspace, "block lists", step, ".filters.blocking", documents, domains, urls)


def identify_languages(workspace: Workspace, config: Language, documents: Artifact) -> Artifact:
    model = find_file(config.model) if config.model else None
    identifier = model.fingerprint if model else f"py3langid {version('py3langid')}"
    step = Step("language", 2, config.keyed(), {"documents": documents.key, "model": identifier})
    return over_shards(workspace, "language", step, ".filters.language", documents, config, model, identifier)


def deduplicate(workspace: Workspace, config: Dedup, documents: Artifact) -> Artifact:
    """`documents` come from `identify_languages`."""
    against = [
        part for name in (config.minhash.against if config.minhash else ()) for part in find_corpus(workspace, name)
    ]
    earlier = digest([[file and file.fingerprint for file in part] for part in against])
    step = Step("dedup", 2, config.keyed(), {"documents": documents.key, "earlier corpora": earlier})
    return over_shards(workspace, "dedup", step, ".dedup.stage", documents, config, against, documents)


def apply_heuristics(workspace: Workspace, config: Heuristics, documents: Artifact) -> Artifact:
    words = find_file(config.dirty_words or str(FILTERS / "dirty_words.txt"))
    if config.dirty_words:  # The number is the version of how a user's list is read.
        words = replace(words, fingerprint=digest(words.fingerprint, 2))
    step = Step("heuristics", 2, config.keyed(), {"documents": documents.key, "words": words.fingerprint})
    return over_shards(workspace, "heuristics", step, ".filters.heuristics", documents, config, words)


def apply_filters(workspace: Workspace, filters: tuple[Filter, ...], documents: Artifact) -> Artifact:
    functions = [find_function(own.function or "") for own in filters]
    inputs = {"documents": documents.key, "functions": digest([function.key for function in functions])}
    step = Step("filters", 1, {"filters": [own.keyed() for own in filters]}, inputs)
    return over_shards(workspace, "filters", step, ".filters.own", documents, filters, functions)


def export_documents(workspace: Workspace, stages: Sequence[Artifact], config: Corpus | None = None) -> Artifact:
    """`config` is that which made the stages. It says what to redact, which without it is everything."""
    redaction, dedup = (config.redaction, config.dedup) if config else (Redaction(), None)
    kinds, minhash = sorted(redaction.kinds if redaction else ()), dedup and dedup.minhash
    step = Step("corpus", 2, {"redacted": kinds, "signed": bool(minhash)}, {"documents": stages[-1].key})
    return over_shards(workspace, "documents", step, ".export", stages[-1], stages, kinds, minhash)


def curate(workspace: Workspace, config: Corpus, only: Container[str] | None = None) -> Artifact:
    """From input files to `documents/`, `dropped/` and `ledger/`. A step whose settings are null is left out."""
    if not isinstance(workspace, DryRun):
        # A wrong name of a list or a function should not wait for the steps before it.
        refine(DryRun(workspace.root, workspace.engine, workspace.out), config, Artifact(workspace.root, ""))
    return refine(workspace, config, extract_text(workspace, config, only))


def refine(workspace: Workspace, config: Corpus, text: Artifact) -> Artifact:
    done = [text]
    if config.block and (config.block.domains or config.block.urls):
        done.append(apply_block_lists(workspace, config.block, done[-1]))
    if config.language:
        done.append(identify_languages(workspace, config.language, done[-1]))
    if config.dedup:
        done.append(deduplicate(workspace, config.dedup, done[-1]))
    if config.heuristics:
        done.append(apply_heuristics(workspace, config.heuristics, done[-1]))
    if config.filters:
        done.append(apply_filters(workspace, config.filters, done[-1]))
    done += classify(workspace, config, done[-1])
    return export_documents(workspace, done, config)
