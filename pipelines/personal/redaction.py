"""Replace personal data by the name of its kind."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa

from ..text.cut import replace_ranges
from ..text.segment import buffers, flat_spans
from .patterns import KINDS

MARKS = [f"<{kind.upper()}>".encode() for kind in KINDS]


def redact(batch: pa.Table, kinds: Collection[str]) -> tuple[pa.Table, np.ndarray]:
    """The batch without its `findings` column or what that marks, and each row's count of each of `KINDS`."""
    rows, starts, ends, found = flat_spans(batch["findings"])
    chosen, counts = np.isin(found, list(map(KINDS.index, kinds))), np.zeros((len(batch), len(KINDS)), int)
    np.add.at(counts, (rows[chosen], found[chosen]), 1)
    texts, marks = buffers(batch["text"])[1][rows[chosen]], [MARKS[kind] for kind in found[chosen]]
    return replace_ranges(batch.drop_columns("findings"), texts + starts[chosen], texts + ends[chosen], marks), counts
