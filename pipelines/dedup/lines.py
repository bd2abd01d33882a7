"""Line dedup: a line goes if it stands in too many documents of its language and bucket."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import xxhash

from ...core.recipe.corpus import Lines
from ..exchange import Exchange, partitions_for
from ..jobs import Jobs
from ..shards import Ledger, Shard, line_lists
from ..text.segment import PRIME, Segments, segment
from .keys import language_salts

LINES_PER_DOCUMENT = 50


@dataclass
class LineDedup:
    config: Lines
    ledger_of: Callable[[Shard], Ledger]
    buckets: int
    counts: Exchange
    frequent: Exchange

    def lines(self, ledger: Ledger) -> Iterator[tuple[slice, Segments, np.ndarray, np.ndarray]]:
        """For each batch, the lines that may be removed, and their keys."""
        salts, alive = language_salts(ledger), ledger.alive
        if self.buckets > 1:
            ids = ledger.shard.read("id")["id"].to_pylist()
            salts = salts + PRIME * np.array(
                [xxhash.xxh3_64_intdigest(id.encode()) % self.buckets for id in ids], np.uint64
            )
        for rows, batch in ledger.shard.batches("text", "spans"):
            found = segment(batch["text"])
            lines = np.flatnonzero(
                (found.line_hashes != 0) & ~found.spared(batch["spans"]) & alive[rows][found.line_texts]
            )
            yield rows, found, lines, found.line_hashes[lines] ^ salts[rows][found.line_texts[lines]]

    def send(self, shard: Shard) -> None:
        once_each = [np.zeros(0, np.uint64)]
        for _, found, lines, keys in self.lines(self.ledger_of(shard)):
            pairs = pa.table({"text": found.line_texts[lines], "key": keys})
            once_each.append(pairs.group_by(["text", "key"], use_threads=False).aggregate([])["key"].to_numpy())
        keys, counts = np.unique(np.concatenate(once_each), return_counts=True)
        table = pa.table(
            {"key": keys, "count": counts.astype(np.int32), "shard": np.full(len(keys), shard.number, np.int32)}
        )
        self.counts.send(shard.number, table, keys)

    def count(self, partition: int) -> None:
        table = self.counts.receive(partition)
        _, lines = np.unique(table["key"].to_numpy(), return_inverse=True)
        table = table.filter(np.bincount(lines, table["count"].to_numpy())[lines] > self.config.max_repeats)
        self.frequent.send(partition, table.select(["key"]), table["shard"].to_numpy())

    def apply(self, ledger: Ledger) -> None:
        frequent = self.frequent.receive(ledger.shard.number)["key"].to_numpy()
        texts, numbers, emptied = [np.zeros(0, int)], [np.zeros(0, int)], np.zeros(ledger.shard.rows, bool)
        for rows, found, lines, keys in self.lines(ledger):
            gone, left = lines[np.isin(keys, frequent)], found.line_hashes != 0
            left[gone] = False
            emptied[rows] = np.bincount(found.line_texts[left], minlength=rows.stop - rows.start) == 0
            texts.append(found.line_texts[gone] + rows.start)
            numbers.append(found.line_numbers[gone])
        ledger.columns["removed_lines"] = line_lists(np.concatenate(texts), np.concatenate(numbers), ledger.shard.rows)
        ledger.drop(emptied, "only_duplicate_lines")


def dedup_lines(jobs: Jobs, shards: list[Shard], config: Lines, ledger_of: Callable[[Shard], Ledger]) -> LineDedup:
    documents = sum(shard.rows for shard in shards)
    folder, partitions = jobs.draft.scratch / "lines", partitions_for(documents * LINES_PER_DOCUMENT)
    exchanges = (
        Exchange(folder / "counts", len(shards), partitions),
        Exchange(folder / "frequent", partitions, len(shards)),
    )
    step = LineDedup(config, ledger_of, math.ceil(documents / config.bucket_documents), *exchanges)
    jobs.run("hashing lines", step.send, shards)
    jobs.run("counting lines", step.count, range(partitions))
    return step
