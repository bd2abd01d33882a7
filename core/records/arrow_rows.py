"""Batches of rows from Parquet and Arrow files."""

from collections.abc import Iterator
from typing import IO, TYPE_CHECKING

from ..files.formats import Format
from .rows import BadRow

if TYPE_CHECKING:
    import pyarrow as pa

BATCH_BYTES = 1 << 23
BATCH_ROWS = 1024


def read_batches(
    raw: IO[bytes], format: Format, start: int = 0, end: int | None = None
) -> "Iterator[tuple[int, pa.RecordBatch] | BadRow]":
    """Each batch with the number of its first row. Of Parquet, the row groups that begin from `start` to `end`."""
    import pyarrow as pa

    number = 1
    try:
        if format == Format.PARQUET:
            yield from _row_groups(raw, start, end)
            return
        for batch in _ipc_batches(raw):
            _check(batch)
            for offset in range(0, len(batch), BATCH_ROWS):
                yield number + offset, batch.slice(offset, BATCH_ROWS)
            number += len(batch)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        if start == 0:
            yield BadRow(
                f"row {number}", number, _cause(f"the file is cut off, or not valid {format.title()}", error), "damaged"
            )


def _check(batch: "pa.RecordBatch") -> None:
    batch.validate(full=True)
    if len(set(batch.schema.names)) < batch.num_columns:
        raise OSError("two columns have the same name")


def _cause(problem: str, error: Exception) -> str:
    return f"{problem} ({' '.join(str(error).split()).rstrip('.')!a})"


def _ipc_batches(raw: IO[bytes]) -> "Iterator[pa.RecordBatch]":
    import pyarrow as pa

    is_stream = raw.read(6) != b"ARROW1"
    raw.seek(0)
    if is_stream:
        yield from pa.ipc.open_stream(raw)
    else:
        file = pa.ipc.open_file(raw)
        yield from (file.get_batch(index) for index in range(file.num_record_batches))


def _row_groups(raw: IO[bytes], start: int, end: int | None) -> "Iterator[tuple[int, pa.RecordBatch] | BadRow]":
    import pyarrow as pa
    import pyarrow.parquet as pq

    file = pq.ParquetFile(raw, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True)
    following = 1
    for index in range(file.num_row_groups):
        group = file.metadata.row_group(index)
        number, following = following, following + group.num_rows
        offset = group.column(0).data_page_offset if group.num_columns else 0
        if not group.num_rows or offset < start or (end is not None and offset >= end):
            continue
        rows = min(max(BATCH_BYTES * group.num_rows // max(group.total_byte_size, 1), 1), BATCH_ROWS)
        try:
            for batch in file.iter_batches(rows, row_groups=[index], use_threads=False):
                _check(batch)
                yield number, batch
                number += len(batch)
        except (pa.ArrowException, OSError) as error:
            yield BadRow(f"rows {number} to {following - 1}", number, _cause("they are damaged", error), "damaged")
