"""Take removed lines out of texts."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .segment import flat_spans, owners


def cut_lines(batch: pa.Table, removed: pa.ListArray) -> pa.Table:
    """Return the batch without each row's `removed` lines, and with its spans moved to match."""
    if not len(removed.flatten()):
        return batch
    lines = pc.split_pattern(batch["text"].combine_chunks(), "\n")
    bounds, flat = lines.offsets.to_numpy(), lines.flatten()
    gone = np.zeros(len(flat), bool)
    gone[np.repeat(bounds[:-1], removed.value_lengths()) + removed.flatten().to_numpy()] = True
    kept_bounds = np.searchsorted(owners(bounds)[~gone], np.arange(len(bounds))).astype(np.int32)
    text = pc.binary_join(pa.ListArray.from_arrays(kept_bounds, flat.filter(~gone)), pa.scalar("\n", flat.type))
    batch = batch.set_column(batch.column_names.index("text"), batch.field("text"), text)
    if "spans" not in batch.column_names:
        return batch
    # No line that touches a span is removed, so a span moves by the bytes removed before it.
    sizes = pc.binary_length(flat).to_numpy() + 1
    starts, lost = np.cumsum(sizes) - sizes, np.cumsum(sizes * gone) - sizes * gone
    rows, begin, end, kinds = flat_spans(batch["spans"])
    shift = lost[np.searchsorted(starts, starts[bounds[rows]] + begin, "right") - 1] - lost[bounds[rows]]
    field = batch.field("spans")
    moved = pa.StructArray.from_arrays([begin - shift, end - shift, kinds], ["start", "end", "kind"])
    offsets = np.searchsorted(rows, np.arange(len(bounds))).astype(np.int32)
    spans = pa.ListArray.from_arrays(offsets, moved).cast(field.type)
    return batch.set_column(batch.column_names.index("spans"), field, spans)
