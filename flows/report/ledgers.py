"""A bounded sample of a corpus's shards: every score and decision about their rows, and the way to their text."""

import json
import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...core.parquet import open_table, read_table
from ...pipelines.shards import LINE_RULES, Shard, shards_of
from ...pipelines.why import TEXT
from .job import Job, Stage

MOST_SHARDS, MOST_ROWS = 128, 200_000
UNUSED = ("signature", "family", "source")
NO_ROWS = pa.schema(
    dict.fromkeys(("id", "url", "reason", "cause", "duplicate_of"), pa.string())
    | {"removed_lines": pa.list_(pa.int32()), "line_rules": pa.list_(pa.string())}
).empty_table()


@dataclass(frozen=True)
class Part:
    ledger: pa.Table
    dropped: Path
    """Among other drops, it lists the records that gave no text, and so are in no ledger."""
    text: Path
    groups: list[int]


class Sample:
    def __init__(self, job: Job, stage: Stage) -> None:
        """`stage` is the export, or while the corpus is being built, the latest stage."""
        readers, self.parts, rows = part_readers(stage, job.root / "artifacts"), list[Part](), 0
        self.shards = len(readers)
        # Inputs often come in the order of their sources, so the first shards would not stand for the rest.
        for read in random.Random(0).sample(readers, min(MOST_SHARDS, len(readers))):
            self.parts.append(part := read())
            if (rows := rows + len(part.ledger)) >= MOST_ROWS:
                break
        self.table = pa.concat_tables([part.ledger for part in self.parts], promote_options="permissive")
        self.starts = np.cumsum([0, *(len(part.ledger) for part in self.parts)])

    def part_of(self, rows: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.starts, rows, "right") - 1

    def unread(self, reasons: set[str], most: int) -> dict[str, list[dict[str, str]]]:
        """The first few records that gave no text for each of these reasons."""
        found = defaultdict[str, list[dict[str, str]]](list)
        for part in self.parts:
            if (wanted := [reason for reason in reasons if len(found[reason]) < most]) and part.dropped.exists():
                table = read_table(part.dropped, "id", "url", "reason")
                for reason in wanted:
                    found[reason] += table.filter(pc.field("reason") == reason)[:most].to_pylist()
        return {reason: rows[:most] for reason, rows in found.items()}

    def texts(self, rows: Iterable[int]) -> Iterator[tuple[int, pa.Table]]:
        """Each row's text and spans, if the workspace still has them. Only one row group is held at a time."""
        wanted = np.array(sorted(set(rows)), int)
        for number in np.unique(self.part_of(wanted)):
            if not (part := self.parts[number]).text.exists():
                continue
            start = int(self.starts[number])
            with open_table(part.text) as file:
                for group in part.groups:
                    end = start + file.metadata.row_group(group).num_rows
                    if own := wanted[(start <= wanted) & (wanted < end)].tolist():
                        batch = file.read_row_group(group, ["text", "spans"], use_threads=False)
                        yield from ((row, batch.take([row - start])) for row in own)
                    start = end


def part_readers(stage: Stage, artifacts: Path) -> list[Callable[[], Part]]:
    if stage.kind != "corpus":
        return [partial(stage_part, shard) for shard in shards_of(artifacts, stage.artifact)]
    names = {path.name for path in [*stage.files("ledger/"), *stage.files("dropped/")]}
    return [partial(exported_part, stage.artifact.path, name, artifacts) for name in sorted(names)]


def exported_part(folder: Path, name: str, artifacts: Path) -> Part:
    ledger, key, groups = NO_ROWS, "", list[int]()
    if (folder / "ledger" / name).exists():
        with open_table(folder / "ledger" / name) as file:
            key, groups = itemgetter("key", "groups")(json.loads(file.schema_arrow.metadata[TEXT]))
            ledger = file.read([own for own in file.schema_arrow.names if own not in UNUSED], use_threads=False)
    return Part(ledger, folder / "dropped" / name, artifacts / "text" / key / "text.parquet", groups)


def stage_part(shard: Shard) -> Part:
    columns, names = shard.ledger().columns, shard.read("id", "url")
    rules = columns["line_rules"]
    columns["line_rules"] = pa.ListArray.from_arrays(rules.offsets, pa.array(LINE_RULES).take(rules.values))
    ledger = pa.table({"id": names["id"], "url": names["url"]} | columns)
    return Part(ledger, shard.folder / "dropped.parquet", shard.folder / "text.parquet", list(shard.groups))
