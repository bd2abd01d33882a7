"""Train the fastText quality model that herder ships, and report its cross-validated Spearman correlation.

    python benchmarks/train_quality.py fineweb-edu-scored.csv.gz [--write]

The file needs the columns `text` and `score`. The model learns ranks, so that its scores spread from 0 to 1.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from scipy.stats import rankdata, spearmanr

from herder.core.classifiers import plain_words
from herder.core.inputs import find_file
from herder.core.recipe.classifiers import FastText
from herder.core.records import read_records
from herder.models.classifier.fasttext_training import fit
from herder.pipelines.classify.models import SHIPPED

FOLDS = 5


def train(texts: np.ndarray, scores: np.ndarray):
    rows = [{"text": text, "target": rank} for text, rank in zip(texts, rankdata(scores) / len(scores), strict=True)]
    with tempfile.TemporaryDirectory() as folder:
        model = fit(rows, (0, 1), FastText(dimensions=4), 0, Path(folder, "lines.txt"))
    model.quantize(qnorm=True, dsub=1)
    return model


def predict(model, texts: np.ndarray) -> list[float]:
    found = model.predict(list(map(plain_words, texts)), k=-1)
    return [dict(zip(*one, strict=True))["__label__high"] for one in zip(*found, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scored")
    parser.add_argument("--write", action="store_true", help="replace the shipped model")
    options = parser.parse_args()
    rows = [row for _, row in read_records(find_file(options.scored))]
    texts, scores = np.array([row["text"] for row in rows], object), np.array([float(row["score"]) for row in rows])
    folds, predicted = np.arange(len(texts)) % FOLDS, np.zeros(len(texts))
    for fold in range(FOLDS):
        predicted[folds == fold] = predict(train(texts[folds != fold], scores[folds != fold]), texts[folds == fold])
    print(f"Spearman over {FOLDS} folds: {spearmanr(predicted, scores).statistic:.3f}")
    if options.write:
        train(texts, scores).save_model(str(SHIPPED))


if __name__ == "__main__":
    main()
