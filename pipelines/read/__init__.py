"""Input files to splits, and a split to Parquet files of text and of drops."""

from .columns import conform, unify_schemas
from .extraction import SplitReport, extract_split
from .planning import plan_splits
from .splits import VERSION, Split
from .trials import share_read

__all__ = ["VERSION", "Split", "SplitReport", "conform", "extract_split", "plan_splits", "share_read", "unify_schemas"]
