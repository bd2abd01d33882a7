"""Train fastText on classes or on scores."""

import math
import random
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import fasttext

from ...core.artifacts import Draft, Outcome
from ...core.classifiers import FASTTEXT_FILE, Notes, fasttext_label, plain_words
from ...core.errors import UserError
from ...core.recipe.classifiers import FastText

LINES, EXCERPT_WORDS, BUCKETS = 48_000, 100, 500_000
RARE_SHARE = 1 / 800


def excerpts(words: list[str], copies: int, config: FastText, chance: random.Random) -> Iterator[list[str]]:
    """fastText averages a line's words, so it needs many lines, and short ones teach it more than repeats do."""
    size = min(len(words), max(EXCERPT_WORDS, len(words) // copies))
    for _ in range(copies):
        start = chance.randint(0, len(words) - size)
        yield words[start : start + size] if config.word_ngrams > 1 else chance.sample(words, size)


def fit(rows: Sequence[dict[str, Any]], scale: Sequence[float] | None, config: FastText, seed: int, path: Path) -> Any:
    """fastText knows only classes, so a text's excerpts are called high as often as its place on the scale says."""
    chance, lines, copies = random.Random(seed), [], math.ceil(LINES / len(rows))
    for row in rows:
        offset = chance.random()
        for number, words in enumerate(excerpts(plain_words(row["text"]).split(), copies, config, chance)):
            name = row["target"]
            if scale:
                name = "high" if (number + offset) / copies < (name - scale[0]) / (scale[1] - scale[0]) else "low"
            lines.append(f"{fasttext_label(name)} {' '.join(words)}\n")
    chance.shuffle(lines)
    with path.open("w", encoding="utf-8") as file:
        file.writelines(lines)
    settings = {"dim": config.dimensions, "epoch": config.epochs, "lr": config.learning_rate}
    settings |= {"wordNgrams": config.word_ngrams, "bucket": BUCKETS * (config.word_ngrams > 1)}
    try:
        # With more threads than one, no two runs agree.
        return fasttext.train_supervised(
            str(path), **settings, minCount=max(2, min(copies, round(LINES * RARE_SHARE))), thread=1, verbose=0
        )
    except (RuntimeError, ValueError) as error:
        raise UserError(f"fastText could not be trained: {error} Lower classifier.fasttext.learning_rate.") from None


def train(rows: Sequence[dict[str, Any]], task: dict[str, Any], config: FastText, seed: int, draft: Draft) -> Outcome:
    scale, folder = task.get("scale"), draft.path / "model"
    model = fit(rows, scale, config, seed, draft.scratch / "lines.txt")
    Notes("high" if scale else task["positive"], scale, plain_words=True).write(folder)
    model.save_model(str(folder / FASTTEXT_FILE))
    return {"metrics": {"words": len(model.words)}}
