"""The stages from documents to labels, and from labels to a classifier."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ...core.artifacts import Artifact, Draft, Outcome, Step
from ...core.classifiers import SAMPLE_CHARACTERS
from ...core.errors import UserError
from ...core.inputs import find_inputs, find_model
from ...core.jsonl import read_jsonl, write_jsonl
from ...core.recipe.classifiers import Classifier, Examples, Labelling
from ...core.recipe.training import Decoding
from ...core.workspace import Workspace
from ..hardware import choose_hardware
from ..judge.asking import ChatModel
from . import examples, labelling
from .rubric import Rubric
from .sample import sample_documents

HELD_OUT = "held-out.jsonl"


class Labeller:
    """A chat model with a rubric. Making one checks both, before any corpus is read."""

    def __init__(self, workspace: Workspace, config: Labelling, seed: int = 0) -> None:
        if not config.model:
            raise UserError("Name the chat model that labels, with --model.")
        self.workspace, self.config, self.rubric = workspace, config, Rubric.read(config)
        decoding = Decoding(temperature=config.temperature, max_new_tokens=config.max_new_tokens)
        self.chat = ChatModel(workspace, config.model, config.server, decoding, seed)

    def label(self, corpus: Artifact) -> Artifact:
        def work(draft: Draft) -> Outcome:
            documents = sample_documents(corpus, self.config.documents, max(self.config.characters, SAMPLE_CHARACTERS))
            return labelling.label(documents, self.rubric, self.chat, draft)

        settings = asdict(self.rubric) | {"documents": self.config.documents, "labeller": self.chat.identity}
        return self.workspace.build("labels", Step("labels", 1, settings, {"documents": corpus.key}), work)


def import_examples(workspace: Workspace, config: Examples, names: Sequence[str], limit: int | None = None) -> Artifact:
    """From tables of texts with labels, or from the output of labelling."""
    inside = [Path(name, labelling.LABELS) for name in names]
    inputs = find_inputs(workspace, [str(p) if p.is_file() else name for name, p in zip(names, inside, strict=True)])
    step = Step("examples", 2, config.keyed("documents") | {"limit": limit}, {"files": inputs.key})
    return workspace.build("examples", step, lambda d: examples.from_files(inputs.files(), config, limit, d.path))


def contrast_corpora(workspace: Workspace, config: Examples, reference: Artifact, crawl: Artifact) -> Artifact:
    def texts(corpus: Artifact) -> list[str]:
        return [row["text"] for row in sample_documents(corpus, config.documents, 2 * SAMPLE_CHARACTERS)]

    step = Step("examples", 1, {"documents": config.documents}, {"reference": reference.key, "crawl": crawl.key})
    return workspace.build("examples", step, lambda d: examples.from_corpora(texts(reference), texts(crawl), d.path))


def fold_of(number: int, config: Classifier) -> int:
    """Without cross-validation, fold 0 is the held-out share, spread evenly over the examples."""
    if config.folds:
        return number % config.folds
    return 0 if int((number + 1) * config.held_out) > int(number * config.held_out) else 1


def train_classifier(workspace: Workspace, config: Classifier, data: Artifact, fold: int | None, seed: int) -> Artifact:
    """Train on all examples but those of the fold, which are written beside the model."""
    share = 1 / config.folds if config.folds else config.held_out
    settings = {"kind": config.kind, **getattr(config, config.kind).keyed(), "seed": seed}
    settings |= {} if fold is None else {"fold": fold, "share": share}
    inputs = {"examples": data.key}
    if config.kind == "transformer":
        base, hardware = find_model(config.transformer.base), choose_hardware(workspace.engine)
        settings["precision"], inputs["base"] = hardware.precision, base.key

    def work(draft: Draft) -> Outcome:
        rows, held = list[dict[str, Any]](), list[dict[str, Any]]()
        for number, row in enumerate(read_jsonl(data.path / examples.FILE)):
            (held if fold_of(number, config) == fold else rows).append(row)
        if fold is not None and not held:
            held.append(rows.pop())
        write_jsonl(draft.path / HELD_OUT, held)
        if config.kind == "fasttext":
            from . import fasttext_training

            return fasttext_training.train(rows, data.metrics, config.fasttext, seed, draft)
        from . import transformer_training

        return transformer_training.train(rows, data.metrics, config.transformer, seed, draft, base, hardware)

    title = f"classifier, fold {fold + 1}" if config.folds and fold is not None else "classifier"
    return workspace.build(title, Step("classifier", 1, settings, inputs), work)
