"""Tokenising against bare `tokenizers`, and the loader's tokens a second.

    python benchmarks/tokens.py CORPUS [--workers 2]

CORPUS is the output of `herder corpus --tokenizer`. The stage reads its documents and writes shards, on a cluster that
has started but has never met the tokenizer. The library is given the texts in memory, and its results are thrown away.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from herder.core.artifacts import Artifact, Step
from herder.core.inputs import find_tokens
from herder.core.mix import Mixture
from herder.core.recipe.mix import Mix, Tokenizer
from herder.core.recipe.schema import Engine
from herder.core.storage import copy_file
from herder.core.workspace import Workspace
from herder.pipelines.jobs import with_jobs
from herder.pipelines.tokens.stages import make_tokenizer, tokenize, weigh_mix

LOADER_SHARDS, LOADER_TOKENS = 1000, 30_000_000


def bare_seconds(corpus: Path, workers: int) -> float:
    """At its best size of batch, with `encode_batch_fast` and a thread for each worker."""
    os.environ["RAYON_NUM_THREADS"] = str(workers)
    import tokenizers

    texts, times = pq.read_table(corpus / "documents")["text"].to_pylist(), []
    for size in (64, 1024):
        stock = tokenizers.Tokenizer.from_file(str(corpus / "tokens" / "tokenizer" / "tokenizer.json"))
        started = time.perf_counter()
        for start in range(0, len(texts), size):
            stock.encode_batch_fast(texts[start : start + size], add_special_tokens=False)
        times.append(time.perf_counter() - started)
    return min(times)


def stage_seconds(workspace: Workspace, corpus: Path) -> tuple[float, int]:
    documents = Artifact(corpus, "documents")
    tokenizer = make_tokenizer(workspace, Tokenizer(name=str(corpus / "tokens" / "tokenizer")), documents)
    with_jobs(workspace, "start", Step("start", 1), lambda jobs: jobs.run("start", time.sleep, [0.5] * 4) and {})
    started = time.perf_counter()
    tokens = tokenize(workspace, documents, tokenizer)
    return time.perf_counter() - started, tokens.metrics["tokens"]


def time_loader(workspace: Workspace, corpus: Path) -> None:
    """The shards are linked many times over, so that nearly every document comes from another file than the last."""
    folder, shards = workspace.root / "tokens", sorted((corpus / "tokens").glob("*.idx"))
    copy_file(corpus / "tokens" / "tokenizer" / "tokenizer.json", folder / "tokenizer" / "tokenizer.json")
    for number in range(LOADER_SHARDS):
        for ending in (".bin", ".idx", ".parquet"):
            (folder / f"{number:05}{ending}").symlink_to(shards[number % len(shards)].with_suffix(ending))
    mix = weigh_mix(workspace, Mix(by=("domain", "quality")), find_tokens(folder))
    mixture = Mixture(mix.path, folder)
    print(f"Loader: {len(mixture.index):,} documents of {np.mean(mixture.index['length']):.0f} tokens on average")
    for length, sequences in ((512, 8), (1024, 64), (8192, 1), (8192, 64)):
        data, steps = mixture.sequences(length), LOADER_TOKENS // (length * sequences)
        started = time.perf_counter()
        for step in range(10**6, 10**6 + steps):
            data.batch(step, sequences)
        rate = steps * length * sequences / (time.perf_counter() - started)
        print(f"  batches of {sequences:2} × {length:4}: {rate / 1e6:6.1f}M tokens/s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=lambda name: Path(name).absolute())
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Workspace(folder, Engine(workers=options.workers)) as workspace:
        seconds, tokens = stage_seconds(workspace, options.corpus)
        workspace.stop_services()
        bare = bare_seconds(options.corpus, options.workers)
        print(
            f"{tokens:,} tokens: herder {seconds:.2f} s, tokenizers {bare:.2f} s. herder takes {seconds / bare:.2f}×."
        )
        time_loader(workspace, options.corpus)


if __name__ == "__main__":
    main()
