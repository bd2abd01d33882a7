"""What training a classifier and scoring with it must agree on: how text is prepared, and what its outputs mean."""

import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self
from urllib.parse import unquote

from .errors import UserError
from .storage import read_json, write_json

NOTES, FASTTEXT_FILE = "classifier.json", "model.bin"
LABEL = "__label__"
SAMPLE_CHARACTERS = 4000
PUNCTUATION = bytes.maketrans(b'\n.,;:!?()[]"', b" " * 12)
# Thai and Lao, Myanmar, Khmer, kana, Han, half-width kana, and their punctuation.
UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3000-\u30ff\u3400-\u9fff\uf900-\ufaff\uff01-\uff9f]")


@dataclass(frozen=True)
class Notes:
    """`classifier.json`, beside a model that herder trained. A published model has the defaults."""

    label: str | None = None
    """The label whose probability is the score."""
    scale: tuple[float, ...] | None = None
    """The lowest and the highest score, of a model that learnt scores."""
    plain_words: bool = False

    @classmethod
    def read(cls, folder: Path) -> Self:
        try:
            values = read_json(folder / NOTES) if (folder / NOTES).is_file() else {}
            return cls(**values | {"scale": tuple(values.get("scale") or ()) or None})
        except (TypeError, ValueError, AttributeError):
            raise UserError(f"{folder / NOTES} is not as this version of herder writes it.") from None

    def write(self, folder: Path) -> None:
        write_json(folder / NOTES, asdict(self))


def plain_words(text: str) -> str:
    """A text's start as herder's fastText models read it. In scripts without spaces each character is a word."""
    text = text[:SAMPLE_CHARACTERS].lower().replace(LABEL, " ")
    if not text.isascii():
        text = UNSPACED.sub(r" \g<0> ", text.replace("“", " ").replace("”", " "))
    return text.encode(errors="replace").translate(PUNCTUATION).decode()


def fasttext_label(name: str) -> str:
    """fastText ends a label at a space."""
    return LABEL + re.sub(r"[%\x00-\x20]", lambda match: f"%{ord(match[0]):02X}", name)


def class_name(label: str) -> str:
    return unquote(label.removeprefix(LABEL))
