"""Edit texts in bulk: take lines out, or replace ranges. Columns of ranges move with the text."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from ..arrays import bounds_of, buffers, flat_spans, list_rows
from ..shards import Ledger

RANGE_COLUMNS = ("spans", "findings")


def replace_ranges(batch: pa.Table, starts: np.ndarray, ends: np.ndarray, texts: Sequence[bytes]) -> pa.Table:
    """The ranges are of all the batch's bytes together. They are sorted, and each lies within one text."""
    if not len(starts):
        return batch
    data, offsets = buffers(batch["text"])
    view, pieces = data.data, [b""] * (2 * len(starts) + 1)
    pieces[::2] = [view[a:b] for a, b in zip([0, *ends.tolist()], [*starts.tolist(), len(data)], strict=True)]  # type: ignore[misc]
    pieces[1::2] = texts
    gained = bounds_of(np.fromiter(map(len, texts), int) - (ends - starts))

    def moved(places: np.ndarray) -> np.ndarray:
        """A place inside a replaced range goes to where that began."""
        passed = np.searchsorted(ends, places, "right")
        return np.minimum(places, np.append(starts, len(data))[passed]) + gained[passed]

    bounds, names = moved(offsets), batch.column_names
    edited = pa.LargeStringArray.from_buffers(len(batch), pa.py_buffer(bounds), pa.py_buffer(b"".join(pieces)))
    batch = batch.set_column(names.index("text"), batch.field("text"), edited.cast(batch.field("text").type))
    for name in filter(names.__contains__, RANGE_COLUMNS):
        rows, *edges, kinds = flat_spans(batch[name])
        begin, end = (moved(offsets[rows] + edge) - bounds[rows] for edge in edges)
        ranges = pa.StructArray.from_arrays([begin, end, kinds], ["start", "end", "kind"]).filter(end > begin)
        lists = pa.ListArray.from_arrays(
            np.searchsorted(rows[end > begin], np.arange(len(bounds))).astype(np.int32), ranges
        )
        batch = batch.set_column(names.index(name), batch.field(name), lists.cast(batch.field(name).type))
    return batch


def cut_lines(batch: pa.Table, removed: pa.ListArray) -> pa.Table:
    """Return the batch without each row's `removed` lines."""
    if not len(lines := removed.flatten().to_numpy()):
        return batch
    data, offsets = buffers(batch["text"])
    breaks, rows = np.flatnonzero(data == 10), list_rows(removed)
    first_breaks = np.searchsorted(breaks, offsets)
    # A line goes with the break after it, unless all later lines go too. Then it takes the break before it.
    later_removed = np.cumsum(removed.value_lengths().to_numpy())[rows] - np.arange(len(lines)) - 1
    trailing = np.diff(first_breaks)[rows] - lines == later_removed
    edges, places = np.concatenate([[-1], breaks, [len(data)]]), first_breaks[rows] + lines
    starts = np.maximum(edges[places] + ~trailing, offsets[rows])
    ends = np.minimum(edges[places + 1] + ~trailing, offsets[rows + 1])
    return replace_ranges(batch, starts, ends, [b""] * len(lines))


def remaining(ledger: Ledger, wanted: np.ndarray, *columns: str) -> Iterator[tuple[np.ndarray, pa.Table]]:
    """A shard's wanted rows in batches, as their numbers and their columns, without the lines removed so far."""
    for rows, batch in ledger.shard.batches(*columns):
        if len(numbers := np.flatnonzero(wanted[rows]) + rows.start):
            yield numbers, cut_lines(batch.filter(wanted[rows]), ledger["removed_lines"].take(numbers))
