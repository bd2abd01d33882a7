"""Documents a second through a transformer classifier: herder against `transformers.pipeline` at each batch size.

    python benchmarks/scoring.py MODEL TEXTS.csv.gz [--documents 60] [--device cuda]

On a CPU each side has one thread, as a worker does. On a GPU each is in bf16, and has one thread to tokenise with.
"""

import argparse
import os
import time
from itertools import islice

os.environ["RAYON_NUM_THREADS"] = "1"

import numpy as np
import torch
from scipy.stats import spearmanr
from transformers import pipeline

from herder.core.inputs import find_file, find_model
from herder.core.recipe.schema import Engine
from herder.core.records import read_records
from herder.pipelines.classify.devices import choose_arithmetic
from herder.pipelines.classify.transformer import TransformerClassifier


def timed(score, texts: list[str], warm_up: int) -> tuple[float, np.ndarray]:
    score(texts[:warm_up])
    started = time.perf_counter()
    scores = score(texts)
    return len(texts) / (time.perf_counter() - started), np.array(scores)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("texts")
    parser.add_argument("--documents", type=int, default=60)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[1, 2, 8])
    options = parser.parse_args()
    torch.set_num_threads(1)
    texts = [row["text"] for _, row in islice(read_records(find_file(options.texts)), options.documents)]
    source, (device, precision) = find_model(options.model), choose_arithmetic(Engine(device=options.device))
    warm_up, dtype = (2, torch.float32) if device == "cpu" else (len(texts), torch.bfloat16)
    peer, best = pipeline("text-classification", source.path, device=device, dtype=dtype), 0.0
    label = peer.model.config.id2label[0]
    for size in options.batch_sizes:

        def by_peer(some: list[str], size: int = size) -> list[float]:
            found = peer(some, batch_size=size, truncation=True, max_length=512, top_k=None)
            return [next(one["score"] for one in own if one["label"] == label) for own in found]

        rate, expected = timed(by_peer, texts, warm_up)
        best = max(best, rate)
        print(f"pipeline, batches of {size:<4} {rate:10.2f} documents/s")
    for own in dict.fromkeys([precision, "fp32"]):
        classifier = TransformerClassifier(source, 512, device, own, None)
        rate, scores = timed(lambda some, classifier=classifier: classifier.predict(some)[:, 0], texts, warm_up)
        apart = np.abs(scores - expected)
        print(
            f"herder, {own:<17} {rate:10.2f} documents/s, {rate / best:.2f}×. Scores differ by {apart.mean():.4f} on "
            f"average and {apart.max():.4f} at most, with Spearman {spearmanr(scores, expected).statistic:.4f}."
        )


if __name__ == "__main__":
    main()
