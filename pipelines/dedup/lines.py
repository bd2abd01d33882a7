"""Line dedup: a line goes if it stands in too many documents of its language and bucket."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...core.lots import hashes
from ...core.recipe.corpus import Lines
from ..arrays import from_lists, label_hashes, owners, run_starts
from ..exchange import Exchange, partitions_for
from ..jobs import Jobs
from ..shards import LINE_RULES, Ledger, Shard
from ..text.segment import PRIME
from .cards import Cards
from .fingerprints import BLANK, SPARED, fingerprints
from .progress import Progress

LINE_BYTES = 24
COUNTED = "counted"


class ShardLines(NamedTuple):
    hashes: np.ndarray
    bounds: np.ndarray
    removable: np.ndarray
    """The places of the lines that may go."""
    rows: np.ndarray
    keys: np.ndarray


@dataclass
class LineDedup:
    config: Lines
    progress: Progress
    buckets: dict[str, int]
    """Of the languages that have more than one."""
    counts: Exchange
    frequent: Exchange

    def lines(self, ledger: Ledger, cards: Cards) -> ShardLines:
        salts = label_hashes(ledger["language"])
        if self.buckets:
            sizes = [self.buckets.get(language, 1) for language in ledger.array("language")]
            salts = salts + PRIME * (hashes(cards.ids.to_pylist()) % np.array(sizes, np.uint64))
        found, bounds = from_lists(fingerprints(ledger.shard, self.progress.minhash, "lines")["lines"])
        rows = owners(bounds)
        removable = np.flatnonzero((found > SPARED) & cards.alive[rows])
        return ShardLines(found, bounds, removable, rows[removable], found[removable] ^ salts[rows[removable]])

    def send(self, shard: Shard) -> None:
        cards = self.progress.cards(shard)
        lines = self.lines(shard.ledger(), cards)
        order = np.argsort(lines.keys, kind="stable")
        once_each = lines.keys[order][run_starts(lines.keys[order], lines.rows[order])]
        keys, counts = np.unique(once_each, return_counts=True)
        senders = np.full(len(keys), shard.number, np.int32)
        table = pa.table({"key": keys, "count": counts.astype(np.int32), "shard": senders})
        self.counts.send(shard.number, table, keys)
        self.progress.save(cards, COUNTED)

    def count(self, partition: int) -> None:
        table = self.counts.receive(partition)
        _, lines = np.unique(table["key"].to_numpy(), return_inverse=True)
        table = table.filter(np.bincount(lines, table["count"].to_numpy())[lines] > self.config.max_repeats)
        self.frequent.send(partition, table.select(["key"]), table["shard"].to_numpy())

    def apply(self, ledger: Ledger, cards: Cards) -> None:
        lines, frequent = self.lines(ledger, cards), self.frequent.receive(ledger.shard.number)["key"].combine_chunks()
        gone = np.asarray(pc.is_in(lines.keys, frequent))
        rows, count = lines.rows[gone], ledger.shard.rows
        rule = np.full(len(rows), LINE_RULES.index("duplicate_line"))
        ledger.remove_lines(rows, lines.removable[gone] - lines.bounds[rows], rule)
        written = np.bincount(owners(lines.bounds)[lines.hashes != BLANK], minlength=count)
        ledger.drop(np.bincount(rows, minlength=count) == written, "only_duplicate_lines")


def count_lines(
    jobs: Jobs, shards: list[Shard], config: Lines, progress: Progress, languages: dict[str, int], lines: int
) -> LineDedup:
    """`languages` has the number of documents in each, and `lines` is the number of their lines."""
    partitions = partitions_for(lines, LINE_BYTES)
    counts = progress.exchange("lines", len(shards), partitions)
    sizes = {name: math.ceil(count / config.bucket_documents) for name, count in languages.items()}
    buckets = {name: size for name, size in sizes.items() if size > 1}
    step = LineDedup(config, progress, buckets, counts, progress.exchange("frequent lines", partitions, len(shards)))
    jobs.run("hashing lines", step.send, shards)
    step.counts.deliver(jobs)
    jobs.run("counting lines", step.count, range(partitions))
    step.frequent.deliver(jobs)
    return step
