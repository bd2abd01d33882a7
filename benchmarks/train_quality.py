"""Train the fastText quality model that herder ships, and report its cross-validated Spearman correlation.

    python benchmarks/train_quality.py fineweb-edu-scored.csv.gz

The file needs the columns `text` and `score`.
"""

import argparse
import random
import tempfile
from pathlib import Path

import fasttext
import numpy as np
import pyarrow as pa
import pyarrow.csv
from scipy.stats import rankdata, spearmanr

from herder.pipelines import classify
from herder.pipelines.classify.quality import plain_words

FOLDS, EXCERPTS, EXCERPT_WORDS = 5, 60, 100


def train(texts: list[str], scores: np.ndarray):
    """fastText learns classes, so random excerpts are labelled high as often as their document's rank says."""
    chance, lines = random.Random(0), []
    for text, rank in zip(texts, rankdata(scores) / len(scores), strict=True):
        words = text.split()
        for excerpt in range(EXCERPTS):
            label = "high" if (excerpt + 0.5) / EXCERPTS < rank else "low"
            lines.append(f"__label__{label} {' '.join(chance.sample(words, min(len(words), EXCERPT_WORDS)))}\n")
    chance.shuffle(lines)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "train.txt")
        path.write_text("".join(lines), encoding="utf-8")
        model = fasttext.train_supervised(str(path), dim=4, epoch=3, lr=0.1, minCount=EXCERPTS, thread=1, verbose=0)
    model.quantize(qnorm=True, dsub=1)
    return model


def predict(model, texts: list[str]) -> list[float]:
    return [dict(zip(*one, strict=True))["__label__high"] for one in zip(*model.predict(texts, k=-1), strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scored")
    table = pyarrow.csv.read_csv(parser.parse_args().scored, parse_options=pa.csv.ParseOptions(newlines_in_values=True))
    texts, scores = np.array(plain_words(table["text"]), object), table["score"].to_numpy()
    folds, predicted = np.arange(len(texts)) % FOLDS, np.zeros(len(texts))
    for fold in range(FOLDS):
        model = train(list(texts[folds != fold]), scores[folds != fold])
        predicted[folds == fold] = predict(model, list(texts[folds == fold]))
    print(f"Spearman over {FOLDS} folds: {spearmanr(predicted, scores).statistic:.3f}")
    train(list(texts), scores).save_model(str(Path(classify.__file__).with_name("quality.ftz")))


if __name__ == "__main__":
    main()
