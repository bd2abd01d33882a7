"""The stages from documents to a mix of tokens."""

from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from ...core.artifacts import Artifact, Draft, Outcome, Source, Step
from ...core.errors import UserError
from ...core.inputs import find_model
from ...core.recipe.mix import Mix, Tokenizer
from ...core.storage import copy_tree, place
from ...core.workspace import Workspace
from ..jobs import Jobs, with_jobs


def find_tokenizer(name: str) -> Source:
    """An older model has no `tokenizer.json`, and transformers makes one from the files that it has."""
    try:
        return find_model(name, "tokenizer")
    except UserError as error:
        try:
            return find_model(name)
        except UserError:
            raise error from None


def documents_of(corpus: Artifact) -> list[Path]:
    return list(corpus.files("documents/").values())


class Pinned(NamedTuple):
    """A tokenizer that was made before: a copy of its files, and what its manifest said."""

    folder: Path
    config: dict[str, Any]
    inputs: dict[str, Any]
    metrics: dict[str, Any]


def make_tokenizer(workspace: Workspace, config: Tokenizer, corpus: Artifact, pinned: Pinned | None = None) -> Artifact:
    """Train one on the corpus, unless the settings name one, or are those by which `pinned` was trained."""
    named = find_tokenizer(config.name) if config.name else None
    if pinned and not named and pinned.config == config.keyed():

        def restore(draft: Draft) -> Outcome:
            copy_tree(pinned.folder, draft.path / "tokenizer")
            return {"metrics": pinned.metrics}

        return workspace.build("tokenizer", Step("tokenizer", 1, pinned.config, pinned.inputs), restore)

    def work(draft: Draft) -> Outcome:
        from .tokenizer import adopt, train

        folder = draft.path / "tokenizer"
        return (
            adopt(named, folder)
            if named
            else train(corpus.path / "documents", corpus.metrics["text_bytes"], config, folder)
        )

    settings, inputs = ({}, {"tokenizer": named.key}) if named else (config.keyed(), {"documents": corpus.key})
    return workspace.build("tokenizer", Step("tokenizer", 2 if named else 1, settings, inputs), work)


def measure_tokenizer(workspace: Workspace, tokenizer: Artifact, corpus: Artifact) -> Artifact:
    def work(_: Draft) -> Outcome:
        from .compression import measure

        languages = Counter(corpus.metrics["funnel"]["language"]["languages"])
        found = measure(tokenizer.path / "tokenizer", documents_of(corpus), languages)
        return {"metrics": tokenizer.metrics | {"characters_per_token": found}}

    step = Step("compression", 1, inputs={"tokenizer": tokenizer.key, "documents": corpus.key})
    return workspace.build("characters per token", step, work)


def tokenize(workspace: Workspace, corpus: Artifact, tokenizer: Artifact) -> Artifact:
    def run(jobs: Jobs) -> Outcome:
        from . import encode

        outcome = encode.run(jobs, documents_of(corpus), tokenizer.part("tokenizer"))
        return outcome | {"metrics": outcome["metrics"] | tokenizer.metrics}

    step = Step("tokens", 2, inputs={"documents": corpus.key, "tokenizer": tokenizer.key})
    return with_jobs(workspace, "tokens", step, run)


def weigh_mix(workspace: Workspace, config: Mix, tokens: Source, phase: str = "initial") -> Artifact:
    """One phase's mix: each group's share, its documents in order, and those that are held out."""

    def work(draft: Draft) -> Outcome:
        from ...core.mix.index import write_mix

        return write_mix(place(tokens.path), config, phase, draft)

    weights = config.phases()[phase]
    settings = config.keyed("changes", "long_context", "annealing", "max_epochs", "budget")
    settings |= {"weights": weights, "order": list(weights), "for_annealing": phase == "annealing"}
    title = "mix" if phase == "initial" else f"{phase.replace('_', ' ')} mix"
    return workspace.build(title, Step("mix", 2, settings, {"tokens": tokens.key}), work)


def check_budget(
    workspace: Workspace, config: Mix, tokens: Source, mixes: dict[str, Artifact], budgets: dict[str, int]
) -> Artifact:
    """Refuse budgets for which some documents would be repeated too often."""

    def work(_: Draft) -> Outcome:
        from ...core.mix.epochs import count_epochs

        return {"metrics": count_epochs(place(tokens.path), mixes, budgets, config.max_epochs)}

    settings = {"budgets": budgets, "max_epochs": config.max_epochs}
    return workspace.build("budget", Step("budget", 1, settings, {name: mixes[name].key for name in budgets}), work)
