"""The one reader of tables: JSON, JSONL, CSV, TSV, Excel, Parquet and Arrow."""

from .reading import read_records

__all__ = ["read_records"]
