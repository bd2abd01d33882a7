"""What training a classifier and scoring with it must agree on: how text is prepared, and what its outputs mean."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote

from .errors import UserError
from .storage import read_json, write_json

NOTES, FASTTEXT_FILE = "classifier.json", "model.bin"
LABEL = "__label__"
SAMPLE_CHARACTERS = 4000
PUNCTUATION = bytes.maketrans(b'\n.,;:!?()[]"', b" " * 12)
# Thai and Lao, Myanmar, Khmer, kana, Han, half-width kana, and their punctuation.
UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3000-\u30ff\u3400-\u9fff\uf900-\ufaff\uff01-\uff9f]")
CHARACTERS_PER_TOKEN = (6, 200)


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


def context_of(config: Any, tokenizer: Any) -> int:
    """The most tokens that a transformer takes. RoBERTa's first two positions are not for tokens."""
    positions = getattr(config, "max_position_embeddings", None) or 1 << 20
    return min(
        tokenizer.model_max_length, positions - 2 * config.model_type.endswith(("roberta", "camembert", "mpnet"))
    )


def first_tokens(tokenizer: Any, texts: Sequence[str], most: int) -> list[list[int]]:
    """Each text's first tokens, without tokenising the rest of it. A special token's name stays text."""
    backend = tokenizer.backend_tokenizer
    backend.no_padding()
    backend.enable_truncation(most)
    backend.encode_special_tokens = True
    rows: list[list[int]] = [[] for _ in texts]
    waiting: Sequence[int] = range(len(texts))
    for width in CHARACTERS_PER_TOKEN:
        encodings = backend.encode_batch_fast([texts[row][: most * width] for row in waiting])
        for row, encoding in zip(waiting, encodings, strict=True):
            rows[row] = encoding.ids or [tokenizer.pad_token_id or 0]
        waiting = [row for row in waiting if len(rows[row]) < most and len(texts[row]) > most * width]
    return rows


def like_lengths(rows: Sequence[list[int]], tokens: int) -> list[list[int]]:
    """The rows' numbers, longest first, in batches of at most so many tokens, padding included."""
    batches: list[list[int]] = []
    for row in sorted(range(len(rows)), key=lambda row: -len(rows[row])):
        if not batches or (len(batches[-1]) + 1) * len(rows[batches[-1][0]]) > tokens:
            batches.append([])
        batches[-1].append(row)
    return batches


def padded(rows: Sequence[list[int]], pad: int) -> dict[str, Any]:
    import numpy as np

    lengths = np.array([len(row) for row in rows])
    ids, mask = np.full((len(rows), lengths.max()), pad, np.int64), np.arange(lengths.max()) < lengths[:, None]
    for number, row in enumerate(rows):
        ids[number, : len(row)] = row
    return {"input_ids": ids, "attention_mask": mask.astype(np.int64)}
