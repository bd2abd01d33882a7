"""Each language and domain's word counts, pooled from all shards through a tree of files."""

import math
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from ...core.artifacts import digest
from ...core.parquet import read_table, write_table
from ..arrays import from_lists
from ..jobs import Jobs
from ..shards import QUICK, Ledger
from .divergence import BUCKETS, MIN_DOCUMENTS, MIN_WORDS, Reference, pooled
from .thresholds import MIN_PROSE_WORDS, Group

FAN_IN = 256
COUNTS = pa.schema({"group": pa.string(), "buckets": pa.list_(pa.int32()), "counts": pa.list_(pa.int64())})


def write_counts(path: Path, groups: dict[str, np.ndarray]) -> None:
    buckets = [np.flatnonzero(counts).astype(np.int32) for counts in groups.values()]
    counts = [own[places] for own, places in zip(groups.values(), buckets, strict=True)]
    write_table(path, pa.table([list(groups), buckets, counts], COUNTS), **QUICK)


def add_file(path: Path, groups: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    table = read_table(path)
    for name, buckets, counts in zip(table["group"].to_pylist(), table["buckets"], table["counts"], strict=True):
        groups.setdefault(name, np.zeros(BUCKETS + 1, np.int64))[buckets.values.to_numpy()] += counts.values.to_numpy()
    return groups


@lru_cache(256)
def read_reference(path: Path) -> Reference | None:
    return Reference(add_file(path, {}).popitem()[1][:BUCKETS]) if path.exists() else None


def members(ledger: Ledger, groups: list[Group]) -> dict[str, np.ndarray]:
    """The rows of each group that have enough prose."""
    enough = ledger.array("prose_words") >= MIN_PROSE_WORDS
    found = {f"{group.language} {group.domain}": np.flatnonzero(group.rows & enough) for group in groups}
    return {name: rows for name, rows in found.items() if len(rows)}


@dataclass
class References:
    folder: Path

    def send(self, ledger: Ledger, groups: list[Group], histograms: pa.ChunkedArray) -> None:
        lists = from_lists(histograms)
        counts = {name: pooled(*lists, rows) for name, rows in members(ledger, groups).items()}
        write_counts(self.folder / f"0-{ledger.shard.number}.parquet", counts)

    def pool(self, level: int, files: int, number: int) -> None:
        groups: dict[str, np.ndarray] = {}
        for file in range(number * FAN_IN, min(files, (number + 1) * FAN_IN)):
            add_file(self.folder / f"{level}-{file}.parquet", groups)
        if files > FAN_IN:
            return write_counts(self.folder / f"{level + 1}-{number}.parquet", groups)
        for name, counts in groups.items():
            if counts[BUCKETS] >= MIN_DOCUMENTS and counts[:BUCKETS].sum() >= MIN_WORDS:
                write_counts(self.folder / f"{digest(name)}.parquet", {name: counts})

    def last_pooling(self, jobs: Jobs, files: int) -> partial[None]:
        """Run all levels of the tree but the last, which is one task that can share a job."""
        level = 0
        while files > FAN_IN:
            fewer = math.ceil(files / FAN_IN)
            jobs.run(f"pooling words, level {level + 1}", partial(self.pool, level, files), range(fewer))
            level, files = level + 1, fewer
        return partial(self.pool, level, files, 0)

    def record(self, ledger: Ledger, groups: list[Group], histograms: pa.ChunkedArray) -> None:
        lists, excess = from_lists(histograms), np.full(ledger.shard.rows, np.nan, np.float32)
        for name, rows in members(ledger, groups).items():
            if reference := read_reference(self.folder / f"{digest(name)}.parquet"):
                excess[rows] = reference.excess(*lists, rows)
        ledger.record(pa.table({"kl": pa.array(excess, mask=np.isnan(excess))}))
