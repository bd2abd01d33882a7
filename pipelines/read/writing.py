"""Write a split's documents and drops as they come, in bounded memory."""

from itertools import groupby
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from ...core.documents import Span
from ...core.errors import UserError
from .columns import OWN_SCHEMA, conform, json_column, unify_schemas
from .items import Document, Drop

GROUP_BYTES = 16_000_000
GROUP_ROWS = 20_000
MAX_COLUMNS = 1000
DROPS = pa.schema([pa.field(name, pa.string(), nullable=False) for name in Drop._fields])


def open_parquet(path: Path, schema: pa.Schema) -> pq.ParquetWriter:
    # Text is all distinct, so a dictionary and statistics for it would only cost time.
    plain = [name for name in schema.names if name != "text"]
    return pq.ParquetWriter(path, schema, compression="zstd", use_dictionary=plain, write_statistics=False)


class DropWriter:
    def __init__(self, writer: pq.ParquetWriter) -> None:
        self._writer = writer
        self._drops: list[Drop] = []

    def add(self, drop: Drop) -> None:
        self._drops.append(drop)
        if len(self._drops) == GROUP_ROWS:
            self.flush()

    def flush(self) -> None:
        if self._drops:
            self._writer.write_table(pa.table(list(zip(*self._drops, strict=True)), schema=DROPS))
            self._drops = []


class TextWriter:
    """A Parquet file's schema comes first, and is known only after the last row, so row groups wait in `spool`."""

    def __init__(self, spool: IO[bytes], name: str) -> None:
        self._spool, self._name = spool, name
        self._schema: pa.Schema = OWN_SCHEMA
        self._spooled: list[int] = []
        self._rows: list[tuple[Any, ...]] = []
        self._extras: list[Any] = []
        self._bytes = 0

    def add(self, document: Document, text: str, spans: list[Span]) -> None:
        encoded = text.encode(errors="replace")
        size = len(encoded) + document.extra_bytes
        if self._rows and (self._bytes + size > GROUP_BYTES or len(self._rows) == GROUP_ROWS):
            table, start = self._take(), self._spool.tell()
            with pa.ipc.new_stream(self._spool, table.schema) as writer:
                writer.write_table(table)
            self._spooled.append(self._spool.tell() - start)
        self._rows.append((document.id, document.url, document.date, document.source, encoded, spans))
        self._extras.append(document.extra)
        self._bytes += size

    def write(self, path: Path) -> None:
        last = self._take() if self._rows else None
        self._spool.seek(0)
        with open_parquet(path, self._schema) as writer:
            for size in self._spooled:
                writer.write_table(conform(pa.ipc.open_stream(self._spool.read(size)).read_all(), self._schema))
            if last is not None:
                writer.write_table(conform(last, self._schema))

    def _take(self) -> pa.Table:
        columns = [pa.array(*pair) for pair in zip(zip(*self._rows, strict=True), OWN_SCHEMA.types, strict=True)]
        extra = self._extra_columns()
        fields = [*OWN_SCHEMA, *(pa.field(name, column.type) for name, column in extra.items())]
        table = pa.Table.from_arrays([*columns, *extra.values()], schema=pa.schema(fields))
        self._schema = unify_schemas([self._schema, table.schema])
        self._rows, self._extras, self._bytes = [], [], 0
        return table

    def _extra_columns(self) -> dict[str, Any]:
        extras = self._extras
        if isinstance(extras[0], pa.RecordBatch):
            # Only rows whose date did not parse have a column that the others lack.
            runs = [pa.Table.from_batches(list(run)) for _, run in groupby(extras, lambda row: row.num_columns)]
            table = pa.concat_tables(runs, promote_options="default").combine_chunks()
            return dict(zip(table.column_names, table.columns, strict=True))
        names = dict.fromkeys(name for extra in extras if extra for name in extra)
        if len(names.keys() | self._schema.names) > MAX_COLUMNS:
            raise UserError(f"{self._name}: the rows have over {MAX_COLUMNS:,} different keys. Put them under one key.")
        return {name: json_column([extra.get(name) if extra else None for extra in extras]) for name in names}
