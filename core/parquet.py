"""Parquet files on a disk or in an object store. Arrow is imported only when one is opened."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .storage import atomically, is_remote

if TYPE_CHECKING:
    import pyarrow as pa
    import pyarrow.parquet as pq


def open_arrow(path: Path) -> Any:
    """A file for Arrow to read parts of."""
    import pyarrow as pa

    return path.open("rb", cache_type="none") if is_remote(path) else pa.OSFile(str(path))  # type: ignore[call-overload]


@contextmanager
def open_table(path: Path) -> Iterator["pq.ParquetFile"]:
    import pyarrow.parquet as pq

    with open_arrow(path) as stream:
        yield pq.ParquetFile(stream, pre_buffer=is_remote(path))


def read_table(path: Path, *columns: str) -> "pa.Table":
    """Those of the named columns that a Parquet file has, or all."""
    with open_table(path) as file:
        return file.read(list(columns) or None, use_threads=False)


def write_table(path: Path, table: "pa.Table", **options: Any) -> None:
    import pyarrow.parquet as pq

    with atomically(path) as partial:
        pq.write_table(table, partial, **options)
