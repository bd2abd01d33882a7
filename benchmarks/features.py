"""Megabytes of text a second on one core, for all that dedup and the heuristics compute of a text.

    python benchmarks/features.py INPUT... [--datatrove-python ENV/bin/python]

That is segmentation, signatures, line hashes, every heuristic score, word counts, divergence and personal data.
datatrove's figure is for its Gopher, C4 and FineWeb filters and its signatures, on a sample of the same text.
"""

import argparse
import json
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from herder.core.allocator import keep_freed_memory
from herder.core.inputs import find_file
from herder.core.recipe.corpus import Corpus, MinHash
from herder.core.recipe.schema import Engine
from herder.core.workspace import Workspace
from herder.pipelines.arrays import from_lists, pieces_of
from herder.pipelines.dedup.fingerprints import fingerprint
from herder.pipelines.filters.divergence import BUCKETS, Reference, pooled
from herder.pipelines.filters.heuristics import PIECE_BYTES, read_words
from herder.pipelines.filters.lines import LineRules
from herder.pipelines.filters.measures import measure
from herder.pipelines.filters.thresholds import DEFAULTS
from herder.pipelines.personal.findings import find_personal
from herder.pipelines.shards import shards_of
from herder.pipelines.stages import FILTERS, extract_text

PEER_SAMPLE = 20
PEER = """
import json, sys, tempfile, time
from datatrove.data import Document
from datatrove.pipeline import dedup, filters
texts = json.load(sys.stdin)
steps = [filters.GopherRepetitionFilter(), filters.GopherQualityFilter(), filters.FineWebQualityFilter()]
steps.append(filters.C4QualityFilter(filter_no_terminal_punct=False))
signing = dedup.MinhashDedupSignature(tempfile.gettempdir())
for sample in (texts[:1], texts):
    started = time.process_time()
    for text in sample:
        all(step.filter(Document(text, "")) is True for step in steps)
        len(shingles := signing.get_shingles(text)) and signing.get_signature(shingles)
print(time.process_time() - started)
"""


def one_pass(batches: list[pa.Table]) -> Counter:
    seconds, dirty = Counter(), read_words(find_file(str(FILTERS / "dirty_words.txt")))

    def timed(name, function, *arguments):
        started = time.process_time()
        result = function(*arguments)
        seconds[name] += time.process_time() - started
        return result

    counts, histograms = np.zeros(BUCKETS + 1), []
    for batch in batches:
        timed("signatures and line hashes", fingerprint, batch, MinHash())
        timed("personal data", find_personal, batch)
        for piece in pieces_of(np.asarray(pc.binary_length(batch["text"])), PIECE_BYTES):
            removed = pa.array([[]] * len(batch[piece]), pa.list_(pa.int32()))
            scores = timed("scores", measure, batch[piece], removed, LineRules.of(DEFAULTS), dirty)
            histograms.append((*from_lists(scores["histogram"]), np.arange(len(removed))))
            counts += timed("divergence", pooled, *histograms[-1])
    reference = Reference(counts[:BUCKETS])
    for own in histograms:
        timed("divergence", reference.excess, *own)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("inputs", nargs="+")
    parser.add_argument("--datatrove-python")
    parser.add_argument("--workspace", help="keeps the extracted text")
    args = parser.parse_args()
    keep_freed_memory()  # As workers do.
    with tempfile.TemporaryDirectory() as folder, Workspace(args.workspace or folder, Engine()) as workspace:
        for name in args.inputs:
            shards = shards_of(workspace.artifacts, extract_text(workspace, Corpus(inputs=[name])))
            workspace.stop_services()
            batches = [batch for shard in shards for _, batch in shard.batches("id", "url", "text", "spans")]
            texts = [text for batch in batches for text in batch["text"].to_pylist()]
            size = sum(len(text.encode()) for text in texts) / 1e6
            _, *passes = (one_pass(batches) for _ in range(4))
            seconds = sorted(passes, key=Counter.total)[1]
            parts = ", ".join(f"{part} {size / own:.0f}" for part, own in seconds.items())
            print(f"{Path(name).name}, {size:.1f} MB: {size / seconds.total():.1f} MB/s ({parts})")
            speed = size / (seconds.total() - seconds["personal data"])
            print(f"  without personal data: {speed:.1f} MB/s")
            if args.datatrove_python:
                sample = texts[::PEER_SAMPLE]
                peer = subprocess.check_output([args.datatrove_python, "-c", PEER], input=json.dumps(sample), text=True)
                rate = sum(len(text.encode()) for text in sample) / 1e6 / float(peer)
                print(f"  datatrove: {rate:.2f} MB/s, so herder is {speed / rate:.0f}× as fast")


if __name__ == "__main__":
    main()
