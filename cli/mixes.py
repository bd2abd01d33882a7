"""The commands that lead to tokens."""

from argparse import Namespace

from ..core.inputs import find_tokens
from ..core.recipe.mix import Tokenizer
from ..flows.recipe import build_corpus
from ..pipelines.stages import curate
from ..pipelines.tokens.stages import make_tokenizer, weigh_mix
from .corpora import STEPS, corpus_recipe
from .options import deliver, recipe_from, workspace_for


def corpus_command(options: Namespace) -> None:
    tokenizer = {"name": None if options.tokenizer == "train" else options.tokenizer} if options.tokenizer else None
    recipe = corpus_recipe(options, STEPS, {"corpus.language.keep": options.languages, "tokenizer": tokenizer})
    assert recipe.corpus
    with workspace_for(options, recipe) as workspace:
        corpus, tokens = build_corpus(workspace, recipe)
        more = {"tokens": {"key": tokens.key, **tokens.metrics}} if tokens else {}
        files = corpus.files() | (tokens.files() if tokens else {})
        deliver(options, corpus, files, config=recipe.corpus.keyed(), **more)


def tokenizer_command(options: Namespace) -> None:
    recipe = corpus_recipe(options, ())
    assert recipe.corpus
    with workspace_for(options, recipe) as workspace:
        deliver(options, make_tokenizer(workspace, recipe.tokenizer or Tokenizer(), curate(workspace, recipe.corpus)))


def mix_command(options: Namespace) -> None:
    recipe = recipe_from(options)
    with workspace_for(options, recipe) as workspace:
        deliver(options, weigh_mix(workspace, recipe.mix, find_tokens(options.corpus)))
