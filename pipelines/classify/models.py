"""Any classifier, found by name and loaded as a function from texts to a probability for each label."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Protocol

import numpy as np

from ...core.artifacts import Source, digest
from ...core.classifiers import FASTTEXT_FILE, LABEL, SAMPLE_CHARACTERS, Notes, class_name, plain_words
from ...core.encoders import CHARACTERS_PER_TOKEN
from ...core.errors import UserError
from ...core.files import File
from ...core.inputs import find_file, find_folder, find_model
from ...core.storage import local_copy
from ...core.workspace import Workspace
from ..engine.worker import loading
from ..filters.fasttext_models import load_fasttext

SHIPPED = Path(__file__).with_name("quality.ftz")
FASTTEXT_ENDINGS = (".bin", ".ftz")


class Predictor(Protocol):
    labels: list[str]

    def predict(self, texts: Sequence[str]) -> np.ndarray: ...


class FastTextClassifier:
    def __init__(self, file: File, notes: Notes, artifacts: Path) -> None:
        self.model, self.notes = load_fasttext(file, artifacts), notes
        if self.model.f.getArgs().model.name != "supervised":
            raise UserError(f"{file.name} holds fastText word vectors, and is no classifier.")
        self.columns = {label: number for number, label in enumerate(self.model.labels)}
        self.labels = [class_name(label) if notes.plain_words else label.removeprefix(LABEL) for label in self.columns]

    def predict(self, texts: Sequence[str]) -> np.ndarray:
        lines = [plain_words(text) if self.notes.plain_words else text.replace("\n", " ") for text in texts]
        found = np.zeros((len(texts), len(self.labels)), np.float32)
        for row, (labels, chances) in enumerate(zip(*self.model.predict(lines, k=-1), strict=True)):
            found[row, [self.columns[label] for label in labels]] = chances
        low, high = self.notes.scale or (0, 1)
        return low + np.minimum(found, 1) * (high - low)


@dataclass(frozen=True)
class Model:
    """All that a worker needs to load it."""

    name: str
    where: File | Source
    notes: Notes
    max_tokens: int = 0
    device: str = "cpu"
    precision: str = "fp32"
    batch_tokens: int | None = None

    @property
    def is_transformer(self) -> bool:
        return isinstance(self.where, Source)

    @property
    def key(self) -> str:
        if isinstance(self.where, File):
            return digest(self.where.fingerprint, asdict(self.notes))
        return digest(self.where.key, self.max_tokens, self.precision)

    @property
    def characters(self) -> int | None:
        """The most that it reads of a text."""
        return SAMPLE_CHARACTERS if self.notes.plain_words else self.max_tokens * CHARACTERS_PER_TOKEN[-1] or None

    def load(self, artifacts: Path) -> Predictor:
        return load(self, artifacts)

    def column(self, labels: list[str], label: str | None, setting: str) -> int:
        """Which output is the score."""
        wanted = (label or self.notes.label or (labels[0] if len(labels) == 1 else "high")).removeprefix(LABEL)
        if wanted in labels:
            return labels.index(wanted)
        if wanted.casefold() in (folded := [name.casefold() for name in labels]):
            return folded.index(wanted.casefold())
        raise UserError(f'{self.name} has no label "{wanted}". Set {setting} to one of: {", ".join(labels[:20])}.')


@lru_cache(4)
@loading()
def load(model: Model, artifacts: Path) -> Predictor:
    if isinstance(model.where, File):
        return FastTextClassifier(model.where, model.notes, artifacts)
    from .transformer import TransformerClassifier

    source = model.where if model.where.revision else replace(model.where, path=str(local_copy(model.where.path)))
    return TransformerClassifier(source, model.max_tokens, model.device, model.precision, model.batch_tokens)


def find_classifier(workspace: Workspace, name: str | None, max_tokens: int = 512) -> Model:
    if not name:
        return Model("herder's quality model", find_file(str(SHIPPED)), Notes("high", plain_words=True))
    path = Path(find_folder(name, "model").path if Path(name).is_dir() else name)
    if path.is_dir() and not (path / "config.json").exists():
        files = [file for file in sorted(path.iterdir()) if file.suffix in FASTTEXT_ENDINGS]
        if len(files) != 1:
            raise UserError(f"{name} is not a classifier: it has no config.json, and not one fastText file.")
        path = files[0]
    if "://" in name or path.is_file() or (path.suffix in FASTTEXT_ENDINGS and not path.is_dir()):
        file = find_file(name if "://" in name else str(path))
        notes = Notes.read(path.parent) if path.name == FASTTEXT_FILE and "://" not in name else Notes()
        return Model(file.name, replace(file, path=workspace.share(file.path, file.fingerprint)), notes)
    return find_transformer(workspace, name, max_tokens)


def find_transformer(workspace: Workspace, name: str, max_tokens: int) -> Model:
    try:
        source = find_model(name)
    except UserError as error:
        raise UserError(f"{error} A fastText file on the hub is named hf://OWNER/NAME/FILE.") from None
    from .devices import choose_arithmetic

    notes, engine = Notes() if source.revision else Notes.read(Path(source.path)), workspace.engine
    device, precision = choose_arithmetic(engine)
    where = source if source.revision else replace(source, path=workspace.share(source.path, source.key))
    return Model(name, where, notes, max_tokens, device, precision, engine.micro_batch_tokens)
