"""`herder classifier label`, `train` and `score`."""

from argparse import Namespace
from typing import Any

from ..core.artifacts import Artifact
from ..core.errors import UserError
from ..core.recipe.schema import Recipe
from ..core.workspace import Workspace
from ..flows.classifiers import make_classifier
from ..flows.mixes import describe_corpus
from ..flows.tables import percent
from ..models.classifier.stages import Labeller, contrast_corpora, import_examples
from ..pipelines.stages import curate
from .corpora import corpus_recipe
from .options import deliver, recipe_from, workspace_for
from .terminal import table

DETAILS = ("scale", "classes", "by_class", "thresholds")


def under(section: str, options: Namespace, *names: str) -> dict[str, Any]:
    return {f"{section}.{name}": getattr(options, name) for name in names}


def read_documents(workspace: Workspace, options: Namespace, inputs: list[str]) -> Artifact:
    own = Namespace(**vars(options) | {"inputs": inputs})
    recipe = corpus_recipe(own, ("language",), {"corpus.language.keep": options.languages})
    assert recipe.corpus
    return curate(workspace, recipe.corpus)


def label(options: Namespace) -> None:
    settings = under("classifier.label", options, "model", "rubric", "classes", "documents")
    recipe = recipe_from(options, settings | under("classifier.label.server", options, "url", "concurrency"))
    with workspace_for(options, recipe) as workspace:
        labeller = Labeller(workspace, recipe.classifier.label, recipe.seed)
        documents = read_documents(workspace, options, options.inputs)
        workspace.stop_services()
        deliver(options, labeller.label(documents))


def find_examples(workspace: Workspace, options: Namespace, recipe: Recipe) -> Artifact:
    if options.data:
        return import_examples(workspace, recipe.classifier.data, options.data, options.limit)
    corpora = [read_documents(workspace, options, inputs) for inputs in (options.reference, options.crawl)]
    workspace.stop_services()
    return contrast_corpora(workspace, recipe.classifier.data, *corpora)


def train(options: Namespace) -> None:
    given = [name for name in ("data", "reference", "crawl") if getattr(options, name)]
    if given not in (["data"], ["reference", "crawl"]):
        raise UserError("Say what to learn from: either --data, or --reference and --crawl.")
    settings = under("classifier", options, "kind", "folds") | under("classifier.data", options, "column")
    if options.base:
        settings |= {"classifier.kind": options.kind or "transformer", "classifier.transformer.base": options.base}
    recipe = recipe_from(options, settings)
    with workspace_for(options, recipe) as workspace:
        examples = find_examples(workspace, options, recipe)
        model, report = make_classifier(workspace, recipe.classifier, examples, recipe.seed)
        files, metrics = model.files("model/") | report.files(), model.metrics | report.metrics
        details = {name: metrics.pop(name) for name in DETAILS if name in metrics}
        if not options.json:
            show_classes_and_thresholds(details)
        deliver(options, model, files, counts=report.counts, metrics=metrics, **details)


def show_classes_and_thresholds(details: dict[str, Any]) -> None:
    thresholds, classes = details["thresholds"], details.get("by_class")
    if classes:
        rows = ([name, own["examples"], *map(percent, list(own.values())[1:])] for name, own in classes.items())
        table("Held-out examples", ["class", ">examples", ">precision", ">recall", ">F1", ">AUC"], rows)
    shares = ("kept", "precision", "recall")
    cells = (
        [percent(v) if name in shares else f"{v:.4g}" if isinstance(v, float) else v for name, v in row.items()]
        for row in thresholds
    )
    table("What each threshold would keep of them", [f">{name.replace('_', ' ')}" for name in thresholds[0]], cells)


def score(options: Namespace) -> None:
    settings = under(f"corpus.{options.role}", options, "model", "label", "threshold", "top")
    settings = {f"corpus.{options.role}": {}, "corpus.language.keep": options.languages} | settings
    recipe = corpus_recipe(options, ("language", options.role), settings)
    assert recipe.corpus
    with workspace_for(options, recipe) as workspace:
        card = describe_corpus(workspace, corpus := curate(workspace, recipe.corpus), None, None)
        deliver(options, corpus, corpus.files() | card.files(), config=recipe.corpus.keyed())


def classifier_command(options: Namespace) -> None:
    {"label": label, "train": train, "score": score}[options.action](options)
