"""A shard is a run of one input split's text, stored once, with a ledger of the scores and decisions about each row."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..core.artifacts import Artifact, Draft, Outcome, Step, ensure
from ..core.documents import Counts, add_counts, tally
from ..core.errors import UserError
from ..core.parquet import open_table, read_table, write_table
from ..core.storage import read_json, write_json
from .arrays import label_hashes

LEDGER = pa.schema({
    "reason": pa.string(),
    "cause": pa.string(),
    "duplicate_of": pa.string(),
    "removed_lines": pa.list_(pa.int32()),
    "line_rules": pa.list_(pa.int8()),
})  # fmt: skip
# Why a line was removed. `line_rules` has a place in this list for each of `removed_lines`.
LINE_RULES = ("duplicate_line", "repetitive_line", "boilerplate_line", "short_line", "long_word", "unended_line")
# These files hold hashes and scores, and are read several times.
QUICK: dict[str, Any] = {"compression": "lz4", "use_dictionary": False, "write_statistics": False}


@dataclass(frozen=True)
class Shard:
    number: int
    rows: int
    key: str
    """That of the split's text."""
    groups: Sequence[int]
    """Which of the text's row groups are this shard's."""
    title: str
    origin: int
    """The number of the input that its first file was found under."""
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
        with open_table(self.folder / "text.parquet") as file:
            return file.read_row_groups(self.groups, list(columns), use_threads=False)

    def batches(self, *columns: str) -> Iterator[tuple[slice, pa.Table]]:
        """A row group at a time, with the rows that it covers."""
        start = 0
        with open_table(self.folder / "text.parquet") as file:
            for group in self.groups:
                batch = file.read_row_group(group, list(columns) or None, use_threads=False)
                if len(batch):
                    yield slice(start, start := start + len(batch)), batch

    def ledger(self) -> "Ledger":
        path = self.stage / "ledger" / f"{self.name}.parquet"
        return Ledger(self, read_table(path)) if path.exists() else Ledger.blank(self)

    def step_for(self, step: Step, **more: Any) -> Step:
        return Step(step.stage, step.version, step.config, step.inputs | {"text": [self.key, *self.groups]} | more)

    def scores(self, step: Step, compute: Callable[[], pa.Table], *columns: str) -> pa.Table:
        """Columns that are computed once for this text, whichever build asks for them."""
        return read_table(self.stored(self.step_for(step), compute), *columns)

    def row_scores(
        self, step: Step, versions: np.ndarray, compute: Callable[[np.ndarray], pa.Table], *columns: str
    ) -> pa.Table:
        """Like `scores`, for what depends on more than the text. `versions` has a hash of that for each row.

        Only rows whose version no build has seen are computed: `compute` gets a mask, and returns a row for each
        that is set. A row whose version is 0 is not wanted, and comes back null.
        """
        marks = versions.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + np.arange(self.rows, dtype=np.uint64)
        missing, places, parts = versions != 0, np.zeros(self.rows, np.int64), list[pa.Table]()

        def fresh(wanted: np.ndarray) -> pa.Table:
            return compute(wanted).append_column("_mark", pa.array(marks[wanted]))

        for number in count():
            part = self.step_for(step, part=number)
            if parts and not missing.any():
                break
            path = self.stored(part, partial(fresh, missing))
            table = read_table(path, *columns, *["_mark"] * bool(columns))
            found = pc.index_in(marks, table["_mark"].combine_chunks()).fill_null(-1).to_numpy()
            here = missing & (found >= 0)
            places[here] = sum(map(len, parts)) + np.arange(here.sum())
            parts.append(table.drop_columns("_mark").take(found[here]))
            missing = missing & ~here
        return pa.concat_tables(parts).take(pa.array(places, mask=versions == 0))

    def stored(self, step: Step, compute: Callable[[], pa.Table]) -> Path:
        def work(draft: Draft) -> Outcome:
            write_table(draft.path / "scores.parquet", compute(), **QUICK)
            return {}

        return ensure(self.artifacts, step, work).path / "scores.parquet"


class Ledger:
    """One stage's changes to a shard's ledger. A row is alive while it has no reason."""

    def __init__(self, shard: Shard, table: pa.Table) -> None:
        self.shard, self.columns = shard, {name: table[name].combine_chunks() for name in table.column_names}
        self.dropped: dict[str, int] = {}

    @classmethod
    def blank(cls, shard: Shard) -> "Ledger":
        nothing, none = pa.nulls(shard.rows, pa.string()), line_lists(np.zeros(0, int), [], shard.rows)
        return cls(shard, pa.table([nothing, nothing, nothing, none, none], LEDGER.names).cast(LEDGER))

    def __getitem__(self, name: str) -> Any:
        return self.columns[name]

    def array(self, name: str) -> np.ndarray:
        return self.columns[name].to_numpy(zero_copy_only=False)

    @property
    def alive(self) -> np.ndarray:
        return self["reason"].is_null().to_numpy(zero_copy_only=False)

    def versions(self, wanted: np.ndarray, *labels: str) -> np.ndarray:
        """For `Shard.row_scores`: a hash of each wanted row's removed lines, and of some of its labels."""
        removed = self["removed_lines"]
        mixed = (removed.flatten().to_numpy().astype(np.uint64) + np.uint64(1)) * np.uint64(0xD6E8FEB86659FD93)
        mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
        sums = np.concatenate([np.zeros(1, np.uint64), np.cumsum(mixed ^ (mixed >> np.uint64(32)))])
        found = np.diff(sums[removed.offsets.to_numpy() - removed.offsets[0].as_py()])
        for name in labels:
            found = found * np.uint64(0xD6E8FEB86659FD93) + label_hashes(self[name])
        return (found | np.uint64(1)) * wanted

    def record(self, scores: pa.Table) -> None:
        self.columns |= {name: scores[name].combine_chunks() for name in scores.column_names}

    def drop(self, rows: np.ndarray, reason: str, cause: str | pa.Array | None = None) -> None:
        """`rows` is a mask. The first reason stands. `cause` tells `herder why` more, of all rows or of each."""
        if (rows := rows & self.alive).any():
            self.columns["reason"] = pc.if_else(rows, reason, self["reason"])
            if cause is not None:
                self.columns["cause"] = pc.if_else(rows, cause, self["cause"])
            self.dropped[reason] = self.dropped.get(reason, 0) + int(rows.sum())

    def drop_beyond(
        self, score: str, limits: np.ndarray, under: bool, reason: str, judged: np.ndarray | bool = True
    ) -> None:
        """Drop the rows whose score is under their limit, or over it. Where either is NaN, the row stays."""
        beyond = (self.array(score) < limits if under else self.array(score) > limits) & judged
        for limit in np.unique(limits[beyond]):
            self.drop(beyond & (limits == limit), reason, f"{score} is {'under' if under else 'over'} {limit:g}")

    def remove_lines(self, rows: np.ndarray, lines: np.ndarray, rules: np.ndarray) -> None:
        """Each line by its row, its number in that row's text, and its place in `LINE_RULES`."""
        earlier = self["removed_lines"]
        rows = np.concatenate([np.repeat(np.arange(len(earlier)), earlier.value_lengths()), rows])
        lines = np.concatenate([earlier.flatten().to_numpy(), lines])
        rules = np.concatenate([self["line_rules"].flatten().to_numpy(), rules])
        order = np.lexsort((lines, rows))
        for name, values in (("removed_lines", lines), ("line_rules", rules)):
            self.columns[name] = line_lists(rows[order], values[order], len(earlier)).cast(LEDGER.field(name).type)

    def save(self, draft: Draft) -> Counts:
        write_table(draft.path / "ledger" / f"{self.shard.name}.parquet", pa.table(self.columns), **QUICK)
        return tally(int(self.alive.sum()), self.dropped)


def line_lists(rows: np.ndarray, lines: Sequence[int] | np.ndarray, count: int) -> pa.Array:
    """For each of `count` rows, its line numbers. `rows` is sorted."""
    offsets = np.searchsorted(rows, np.arange(count + 1)).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, pa.array(lines, pa.int32()))


def shards_of(artifacts: Path, stage: Artifact) -> list[Shard]:
    listed = read_json(stage.path / "shards.json")
    return [Shard(number, **own, artifacts=artifacts, stage=stage.path) for number, own in enumerate(listed)]


def conclude(
    draft: Draft, step: str, shards: Sequence[Shard], parts: Sequence[Counts], why: Sequence[str] = ()
) -> Counts:
    """Add up a stage's counts, and list its shards for the next."""
    counts = add_counts(parts)
    if not counts["kept"]:
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in counts["dropped"].items())
        summary = f"No document is left after {step}. It read {counts['read']:,}"
        raise UserError("\n".join([f"{summary}, and dropped: {reasons}." if reasons else f"{summary}.", *why[:10]]))
    fields = ("rows", "key", "groups", "title", "origin")
    write_json(draft.path / "shards.json", [{name: getattr(shard, name) for name in fields} for shard in shards])
    return counts
