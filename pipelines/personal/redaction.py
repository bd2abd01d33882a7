"""Replace personal data by the name of its kind."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa

from ..arrays import buffers, flat_spans
from ..text.cut import replace_ranges
from .patterns import KINDS

MARKS = [f"<{kind.upper()}>".encode() for kind in KINDS]


def redact(batch: pa.Table, kinds: Collection[str], keep_lines: bool = False) -> tuple[pa.Table, np.ndarray]:
    """The batch without its `findings` column or what that marks, and each row's count of each of `KINDS`.

    With `keep_lines`, the line breaks within a finding stay, so that every later line keeps its number.
    """
    findings = flat_spans(batch["findings"])
    chosen = np.isin(findings[-1], list(map(KINDS.index, kinds)))
    rows, starts, ends, found = (column[chosen] for column in findings)
    counts = np.zeros((len(batch), len(KINDS)), int)
    np.add.at(counts, (rows, found), 1)
    data, offsets = buffers(batch["text"])
    starts, ends, marks = offsets[rows] + starts, offsets[rows] + ends, [MARKS[kind] for kind in found]
    if keep_lines:
        breaks = (int(np.count_nonzero(data[start:end] == 10)) for start, end in zip(starts, ends, strict=True))
        marks = [mark + b"\n" * count for mark, count in zip(marks, breaks, strict=True)]
    return replace_ranges(batch.drop_columns("findings"), starts, ends, marks), counts
