"""The commands that lead to tokens."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from ..core.artifacts import MANIFEST
from ..core.card import mix_rows
from ..core.inputs import find_tokens
from ..core.recipe.mix import Tokenizer
from ..core.storage import read_json
from ..flows.mixes import describe_corpus, describe_mixes, make_mixes
from ..pipelines.stages import curate
from ..pipelines.tokens.stages import find_tokenizer, make_tokenizer, measure_tokenizer
from .corpora import STEPS, corpus_recipe
from .options import deliver, hand_over, recipe_from, report, workspace_for
from .terminal import say, table


def tokenizer_setting(options: Namespace) -> dict[str, Any] | None:
    if not options.tokenizer:
        return None
    return {"name": None if options.tokenizer == "train" else options.tokenizer}


def corpus_command(options: Namespace) -> None:
    from ..flows.recipe import build_corpus

    settings = {"corpus.language.keep": options.languages, "corpus.decontamination.benchmarks": options.benchmarks}
    recipe = corpus_recipe(options, STEPS, settings | {"tokenizer": tokenizer_setting(options)})
    assert recipe.corpus
    with workspace_for(options, recipe) as workspace:
        corpus, tokens = build_corpus(workspace, recipe)
        more = {"tokens": {"key": tokens.key, **tokens.metrics}} if tokens else {}
        card = describe_corpus(workspace, corpus, tokens, None)
        files = corpus.files() | (tokens.files() if tokens else {}) | card.files()
        deliver(options, corpus, files, config=recipe.corpus.keyed(), **more)
        if not options.json and (search := corpus.metrics["funnel"].get("decontamination")):
            for own in search["benchmarks"]:
                say(f"{own['name']}: {own['found']:,} of {own['examples']:,} examples, {own['documents']:,} documents")


def tokenizer_command(options: Namespace) -> None:
    recipe = corpus_recipe(options, ("language",), {"tokenizer": tokenizer_setting(options)})
    assert recipe.corpus
    config = recipe.tokenizer or Tokenizer()
    with workspace_for(options, recipe) as workspace:
        if config.name:
            find_tokenizer(config.name)  # A wrong name should not wait for the corpus.
        tokenizer = make_tokenizer(workspace, config, corpus := curate(workspace, recipe.corpus))
        measured = measure_tokenizer(workspace, tokenizer, corpus) if recipe.corpus.language else tokenizer
        deliver(options, tokenizer, metrics=measured.metrics)


def mix_command(options: Namespace) -> None:
    recipe, tokens = recipe_from(options, {"mix.budget": options.budget}), find_tokens(options.corpus)
    beside = Path(tokens.path).parent / MANIFEST
    with workspace_for(options, recipe) as workspace:
        mixes = make_mixes(workspace, recipe.mix, None if options.budget else recipe.pretrain, tokens)
        files = describe_mixes(workspace, read_json(beside) if beside.is_file() else {}, mixes).files()
        files |= {f"{phase}/{name}": path for phase, mix in mixes.phases.items() for name, path in mix.files().items()}
        # `herder pretrain --mix` lays these settings over its recipe's.
        config = recipe.mix.model_dump(mode="json", include={*recipe.mix.model_fields_set, "weights", "validation"})
        manifest = mixes.phases["initial"].manifest | {"config": config, "metrics": mixes.summary()}
        report(options, hand_over(options, manifest, files), lambda _: show_mixes(mixes.summary(), options.out))


def show_mixes(summary: dict[str, Any], out: str) -> None:
    budget = summary["budget"]
    for phase, mix in summary["phases"].items():
        columns = ["group", ">share", ">tokens it has", ">held out", ">epochs"]
        table(phase.replace("_", " ").capitalize(), columns, mix_rows(mix, budget["budgets"].get(phase)))
    say(f"\nAt {budget['max_epochs']:g} epochs of {budget['scarcest']}, the mix gives {budget['max_tokens']:,} tokens.")
    say(f"Wrote it, and its card README.md, in {out}")
