"""Write out what was kept, as `documents/`, what was not, as `dropped/`, and every score, as `ledger/`."""

import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ..core.artifacts import Artifact, Draft, Outcome, digest
from ..core.documents import add_up, tally
from ..core.parquet import open_table, read_table, write_table
from ..core.recipe.corpus import MinHash
from ..core.storage import atomically, read_each
from .dedup.earlier import METHOD
from .dedup.fingerprints import fingerprints, method
from .jobs import Jobs
from .personal.findings import findings_of
from .personal.patterns import KINDS
from .personal.redaction import redact
from .read import conform, unify_schemas
from .shards import LINE_RULES, Ledger, Shard
from .text.cut import cut_lines
from .why import TEXT

DROPPED = pa.schema(dict.fromkeys(("id", "url", "reason", "duplicate_of"), pa.string()))
# A later build compares with the exported text. Once that has lost this share, it needs the first signature too.
CHANGED = 0.02
LISTED_SOURCES = 100


def add_column(table: pa.Table, name: str, values: pa.Array) -> pa.Table:
    """An input's own column of that name stays, as `input_<name>`."""
    free = name
    while free in table.column_names:
        free = f"input_{free}"
    renamed = table.rename_columns([free if own == name else own for own in table.column_names])
    return renamed.append_column(name, values)


def counted(column: pa.Array | pa.ChunkedArray) -> dict[str, int]:
    """Of the commonest values, since every row may have a source of its own."""
    counts = column.value_counts().sort("descending", by="counts")[: 10 * LISTED_SOURCES]
    return {own["values"]: own["counts"] for own in counts.to_pylist()}


@dataclass
class Export:
    schema: pa.Schema
    columns: list[str]
    redacted: Sequence[str]
    minhash: MinHash | None
    draft: Draft

    def write_shard(self, shard: Shard) -> dict[str, Any]:
        ledger, names = shard.ledger(), shard.read("id", "url", "source")
        sizes, redactions = self.write_documents(ledger)
        if self.redacted:
            ledger.record(pa.table({"redactions": pa.array(redactions.sum(1), pa.int32(), mask=~ledger.alive)}))
        self.write_dropped(ledger, names)
        self.write_ledger(ledger, names, sizes[1] < (1 - CHANGED) * sizes[0])
        kept = {name: ledger[name] for name in ("language", "domain") if name in ledger.columns}
        kept["source"] = names["source"]
        return {f"{name}s": counted(column.filter(ledger.alive)) for name, column in kept.items()} | {
            "redacted": dict(zip(KINDS, redactions.sum(0).tolist(), strict=True)),
            "bytes": {"text": int(sizes[1].sum())},
        }

    def write_documents(self, ledger: Ledger) -> tuple[np.ndarray, np.ndarray]:
        """Each row's bytes before and after, and its redactions of each kind."""
        shard, alive, writer = ledger.shard, ledger.alive, None
        sizes, redactions = np.zeros((2, shard.rows), int), np.zeros((shard.rows, len(KINDS)), int)
        findings = findings_of(shard, alive)["findings"] if self.redacted else None
        with ExitStack() as stack:
            for rows, batch in shard.batches():
                if not len(kept := np.flatnonzero(alive[rows]) + rows.start):
                    continue
                batch = batch.filter(alive[rows])
                texts = batch.select(["text", "spans"])
                if findings is not None:
                    texts = texts.append_column("findings", findings.take(kept))
                texts = cut_lines(texts, ledger["removed_lines"].take(kept))
                if findings is not None:
                    texts, redactions[kept] = redact(texts, self.redacted)
                sizes[:, kept] = pc.binary_length(batch["text"]), pc.binary_length(texts["text"])
                table = self.documents(batch, texts, ledger, kept)
                writer = writer or stack.enter_context(self.open_documents(shard, table.schema))
                writer.write_table(table)
        return sizes, redactions

    def documents(self, batch: pa.Table, edited: pa.Table, ledger: Ledger, rows: np.ndarray) -> pa.Table:
        for name in edited.column_names:
            batch = batch.set_column(batch.column_names.index(name), name, edited[name])
        table = conform(batch, self.schema)
        for name in self.columns:
            table = add_column(table, name, ledger[name].take(rows))
        return table

    @contextmanager
    def open_documents(self, shard: Shard, schema: pa.Schema) -> Iterator[pq.ParquetWriter]:
        # Tokenising finds its last work on this shard by this name, whatever the file's number.
        schema = schema.with_metadata({"herder.shard": digest(shard.title, shard.groups)})
        short = [name for name in schema.names if name != "text"]
        with (
            atomically(self.draft.path / "documents" / f"{shard.name}.parquet") as path,
            pq.ParquetWriter(path, schema, compression="zstd", use_dictionary=short, write_statistics=short) as writer,
        ):
            yield writer

    def write_dropped(self, ledger: Ledger, names: pa.Table) -> None:
        shard = ledger.shard
        refused = names.append_column("reason", ledger["reason"]).append_column("duplicate_of", ledger["duplicate_of"])
        unread = [] if any(shard.groups[:1]) else [read_table(shard.folder / "dropped.parquet")]
        dropped = pa.concat_tables(conform(table, DROPPED) for table in [*unread, refused.filter(~ledger.alive)])
        if len(dropped) or not shard.number:
            write_table(self.draft.path / "dropped" / f"{shard.name}.parquet", dropped, compression="zstd")

    def write_ledger(self, ledger: Ledger, names: pa.Table, changed: np.ndarray) -> None:
        shard, rules = ledger.shard, ledger["line_rules"]
        columns = {name: names[name] for name in names.column_names} | ledger.columns
        columns["line_rules"] = pa.ListArray.from_arrays(rules.offsets, pa.array(LINE_RULES).take(rules.values))
        notes = {TEXT: json.dumps({"key": shard.key, "groups": shard.groups})}
        if self.minhash:
            signatures = fingerprints(shard, self.minhash, "signature")["signature"]
            columns["signature"] = signatures.take(pa.array(np.arange(shard.rows), mask=~changed))
            notes[METHOD] = json.dumps(method(self.minhash))
        if shard.rows:
            table, options = pa.table(columns, metadata=notes), {"use_dictionary": False, "write_statistics": False}
            write_table(self.draft.path / "ledger" / f"{shard.name}.parquet", table, compression="zstd", **options)


def text_schema(path: Path) -> pa.Schema:
    with open_table(path) as file:
        return file.schema_arrow


def run(
    jobs: Jobs, shards: list[Shard], stages: Sequence[Artifact], redacted: Sequence[str], minhash: MinHash | None
) -> Outcome:
    schema = unify_schemas(read_each(text_schema, list(dict.fromkeys(s.folder / "text.parquet" for s in shards))))
    columns = list(dict.fromkeys(name for stage in stages for name in stage.manifest.get("columns", ())))
    parts = jobs.run("shards", Export(schema, columns, redacted, minhash, jobs.draft).write_shard, shards)
    dropped = add_up(stage.counts["dropped"] for stage in stages)
    metrics = {
        "funnel": {stage.manifest["stage"]: stage.counts | stage.metrics for stage in stages},
        "text_bytes": sum(part["bytes"]["text"] for part in parts),
    }
    for name in ("domains", "languages", "sources", "redacted"):
        total = add_up(part.get(name, {}) for part in parts)
        metrics[name] = dict(total.most_common(LISTED_SOURCES if name == "sources" else None))
    return {
        "counts": tally(stages[-1].counts["kept"], dropped),
        "metrics": metrics,
        "notices": [notice for stage in stages for notice in stage.manifest.get("notices", ())],
    }
