"""Texts as a transformer classifier takes them, in training and in scoring alike."""

from collections.abc import Sequence
from typing import Any

import numpy as np

CHARACTERS_PER_TOKEN = (6, 200)
"""So much of a text is tokenised first, and so much more if that gave too few tokens."""


def context_of(config: Any, tokenizer: Any) -> int:
    """The most tokens that a transformer takes. RoBERTa's first two positions are not for tokens."""
    positions = getattr(config, "max_position_embeddings", None) or 1 << 20
    reserved = 2 if config.model_type.endswith(("roberta", "camembert", "mpnet")) else 0
    return min(tokenizer.model_max_length, positions - reserved)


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


def padded(rows: Sequence[list[int]], pad: int) -> dict[str, np.ndarray]:
    lengths = np.array([len(row) for row in rows])
    ids, mask = np.full((len(rows), lengths.max()), pad, np.int64), np.arange(lengths.max()) < lengths[:, None]
    for number, row in enumerate(rows):
        ids[number, : len(row)] = row
    return {"input_ids": ids, "attention_mask": mask.astype(np.int64)}
