"""Write out what was kept, as `documents/`, and what was not, as `dropped/`."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ..core.artifacts import Artifact, Draft, Outcome, atomically
from ..core.documents import tally
from .jobs import Jobs
from .read import conform, unify_schemas
from .shards import Shard
from .text.cut import cut_lines

EXPORTED = ("language", "language_score", "domain", "quality")
DROPPED = pa.schema(dict.fromkeys(("id", "url", "reason", "duplicate_of"), pa.string()))


def add_column(table: pa.Table, name: str, values: pa.Array) -> pa.Table:
    """An input's own column of that name stays, as `input_<name>`."""
    free = name
    while free in table.column_names:
        free = f"input_{free}"
    return table.rename_columns([free if own == name else own for own in table.column_names]).append_column(
        name, values
    )


def export_shard(schema: pa.Schema, draft: Draft, shard: Shard) -> tuple[int, dict[str, int]]:
    ledger = shard.ledger()
    alive, scores = ledger.alive, [name for name in EXPORTED if name in ledger.columns]
    unread = pq.ParquetFile(shard.folder / "dropped.parquet").read()
    refused = shard.read("id", "url").append_column("reason", ledger["reason"])
    refused = refused.append_column("duplicate_of", ledger["duplicate_of"]).filter(~alive)
    dropped = pa.concat_tables([conform(unread, DROPPED), conform(refused, DROPPED)])
    if len(dropped) or not shard.number:
        with atomically(draft.path / "dropped" / f"{shard.name}.parquet") as path:
            pq.write_table(dropped, path, compression="zstd")
    if not alive.any():
        return 0, {}
    size, writer = 0, None
    with atomically(draft.path / "documents" / f"{shard.name}.parquet") as path:
        for rows, batch in shard.batches():
            table = conform(cut_lines(batch, ledger["removed_lines"][rows]), schema)
            for name in scores:
                table = add_column(table, name, ledger[name][rows])
            if len(table := table.filter(alive[rows])):
                writer = writer or pq.ParquetWriter(path, table.schema, compression="zstd")
                writer.write_table(table)
                size += pc.sum(pc.binary_length(table["text"])).as_py()
        assert writer
        writer.close()
    return size, Counter(ledger.array("domain")[alive].tolist()) if "domain" in scores else {}


def run(jobs: Jobs, shards: list[Shard], stages: Sequence[Artifact]) -> Outcome:
    schema = unify_schemas([pq.read_schema(shard.folder / "text.parquet") for shard in shards])
    sizes, domains = zip(*jobs.run("shards", partial(export_shard, schema, jobs.draft), shards), strict=True)
    dropped = sum((Counter(stage.counts["dropped"]) for stage in stages), Counter[str]())
    metrics = {
        "funnel": {stage.manifest["stage"]: stage.counts | stage.metrics for stage in stages},
        "text_bytes": sum(sizes),
        "domains": dict(sum(map(Counter, domains), Counter[str]()).most_common()),
    }
    return {
        "counts": tally(stages[-1].counts["kept"], dropped),
        "metrics": metrics,
        "notices": stages[0].manifest["notices"],
    }
