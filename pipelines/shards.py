"""A shard is one input split's text, stored once, and a ledger of the scores and decisions about each row."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import xxhash

from ..core.artifacts import Artifact, Draft, Outcome, Step, atomically, ensure, read_json, write_json
from ..core.documents import Counts, add_counts, tally
from ..core.errors import UserError

LEDGER = pa.schema({"reason": pa.string(), "duplicate_of": pa.string(), "removed_lines": pa.list_(pa.int32())})


@dataclass(frozen=True)
class Shard:
    number: int
    rows: int
    key: str
    artifacts: Path
    stage: Path
    """The latest stage's artifact, which holds the ledger."""

    @property
    def name(self) -> str:
        return f"{self.number:05}"

    @property
    def folder(self) -> Path:
        return self.artifacts / "text" / self.key

    def read(self, *columns: str) -> pa.Table:
        with pq.ParquetFile(self.folder / "text.parquet") as file:
            return file.read(list(columns), use_threads=False)

    def batches(self, *columns: str) -> Iterator[tuple[slice, pa.Table]]:
        """A row group at a time, with the rows that it covers."""
        start = 0
        with pq.ParquetFile(self.folder / "text.parquet") as file:
            for group in range(file.num_row_groups):
                batch = file.read_row_group(group, list(columns) or None, use_threads=False)
                if len(batch):
                    yield slice(start, start := start + len(batch)), batch

    def ledger(self) -> "Ledger":
        return Ledger(self, pq.ParquetFile(self.stage / "ledger" / f"{self.name}.parquet").read(use_threads=False))

    def scores(self, step: Step, compute: Callable[[], pa.Table]) -> pa.Table:
        """Columns that are computed once for this text, whichever build asks for them."""

        def work(draft: Draft) -> Outcome:
            pq.write_table(compute(), draft.path / "scores.parquet")
            return {}

        step = Step(step.stage, step.version, step.config, step.inputs | {"text": self.key})
        return pq.ParquetFile(ensure(self.artifacts, step, work).path / "scores.parquet").read(use_threads=False)


class Ledger:
    """One stage's changes to a shard's ledger. A row is alive while it has no reason."""

    def __init__(self, shard: Shard, table: pa.Table) -> None:
        self.shard, self.columns = shard, {name: table[name].combine_chunks() for name in table.column_names}
        self.dropped: dict[str, int] = {}

    @classmethod
    def blank(cls, shard: Shard) -> "Ledger":
        nothing = pa.nulls(shard.rows, pa.string())
        return cls(shard, pa.table([nothing, nothing, line_lists(np.zeros(0, int), [], shard.rows)], LEDGER))

    def __getitem__(self, name: str) -> Any:
        return self.columns[name]

    def array(self, name: str) -> np.ndarray:
        return self.columns[name].to_numpy(zero_copy_only=False)

    @property
    def alive(self) -> np.ndarray:
        return self["reason"].is_null().to_numpy(zero_copy_only=False)

    def record(self, scores: pa.Table) -> None:
        self.columns |= {name: scores[name].combine_chunks() for name in scores.column_names}

    def drop(self, rows: np.ndarray, reason: str) -> None:
        """`rows` is a mask. The first reason stands."""
        rows = rows & self.alive
        self.columns["reason"] = pc.if_else(rows, reason, self["reason"])
        self.dropped[reason] = self.dropped.get(reason, 0) + int(rows.sum())

    def save(self, draft: Draft) -> Counts:
        with atomically(draft.path / "ledger" / f"{self.shard.name}.parquet") as partial:
            pq.write_table(pa.table(self.columns), partial)
        return tally(int(self.alive.sum()), self.dropped)


def line_lists(rows: np.ndarray, lines: Sequence[int] | np.ndarray, count: int) -> pa.Array:
    """For each of `count` rows, its line numbers. `rows` is sorted."""
    offsets = np.searchsorted(rows, np.arange(count + 1)).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, pa.array(lines, pa.int32()))


def content_key(*arrays: np.ndarray | pa.ListArray) -> str:
    digest = xxhash.xxh3_128()
    for array in arrays:
        parts = [array] if isinstance(array, np.ndarray) else [array.value_lengths(), array.flatten()]
        for part in parts:
            digest.update(np.asarray(part).tobytes())
    return digest.hexdigest()


def shards_of(artifacts: Path, stage: Artifact) -> list[Shard]:
    listed = read_json(stage.path / "shards.json")
    return [Shard(number, rows, key, artifacts, stage.path) for number, (key, rows) in enumerate(listed)]


def conclude(
    draft: Draft, step: str, shards: Sequence[Shard], parts: Sequence[Counts], why: Sequence[str] = ()
) -> Counts:
    """Add up a stage's counts, and list its shards for the next."""
    counts = add_counts(parts)
    if not counts["kept"]:
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in counts["dropped"].items())
        summary = f"No document is left after {step}. It read {counts['read']:,}"
        raise UserError("\n".join([f"{summary}, and dropped: {reasons}." if reasons else f"{summary}.", *why[:10]]))
    write_json(draft.path / "shards.json", [[shard.key, shard.rows] for shard in shards])
    return counts
