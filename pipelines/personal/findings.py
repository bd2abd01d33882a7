"""Where each text has personal data. The places are stored, for the heuristics to count and the export to replace."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...core.artifacts import Step
from ...core.documents import Kind
from ..arrays import buffers, flat_spans, list_rows, owners
from ..read.columns import SPANS
from ..shards import Ledger, Shard
from .patterns import DIGIT_RUN, FINDERS, KINDS, PRIVATE_KEY

VERSION = 1
KEY_BLOCK = "PRIVATE KEY"
ANY_SIGN = "|".join([KEY_BLOCK, DIGIT_RUN, *(finder.sign for finder in FINDERS if finder.kind != "phone")])
FINDINGS = pa.schema({"findings": SPANS, "lines": pa.list_(pa.int32())})


def find_personal(batch: pa.Table) -> pa.Table:
    """For each text, ranges of its bytes with their places in `KINDS`, and the line on which each ends."""
    data, offsets = buffers(batch["text"])
    starts = np.sort(np.concatenate([np.flatnonzero(data == 10) + 1, offsets]))
    lines = pa.LargeStringArray.from_buffers(len(starts) - 1, pa.py_buffer(starts), pa.py_buffer(data))
    numbers = np.flatnonzero(pc.match_substring_regex(lines, ANY_SIGN))
    suspects, in_code = lines.take(numbers), mostly_code(batch["spans"], offsets, starts[numbers], starts[numbers + 1])
    blocks = starts[numbers[np.asarray(pc.match_substring_regex(suspects, KEY_BLOCK))]]
    found = [
        (offsets[row] + match.start(), offsets[row] + match.end(), KINDS.index("key"))
        for row in np.unique(np.searchsorted(offsets, blocks, "right") - 1)
        for match in PRIVATE_KEY.finditer(data[offsets[row] : offsets[row + 1]].tobytes())
    ]
    for kind, finder in enumerate(FINDERS):
        for place in np.flatnonzero(pc.match_substring_regex(suspects, finder.sign)).tolist():
            line, at, passed = suspects[place].as_py(), starts[numbers[place]], 0
            for start, end in finder.find(line, in_code[place]):
                if start >= passed:
                    at += len(line[passed:start].encode())
                    size = len(line[start:end].encode())
                    found.append((at, at + size, kind))
                    at, passed = at + size, end
    begin, end, kinds = merged(found)
    bounds = np.searchsorted(begin, offsets).astype(np.int32)
    texts = offsets[owners(bounds)]
    ranges = pa.StructArray.from_arrays([begin - texts, end - texts, kinds], ["start", "end", "kind"])
    numbers = np.searchsorted(starts, end - 1, "right") - np.searchsorted(starts, texts, "right")
    lists = [pa.ListArray.from_arrays(bounds, values) for values in (ranges, pa.array(numbers))]
    return pa.table(lists, FINDINGS.names).cast(FINDINGS)


def mostly_code(spans: pa.ChunkedArray, offsets: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Whether over half of each range of the batch's bytes is code or a formula."""
    rows, begin, end, kinds = flat_spans(spans)
    edges = np.concatenate([[0], np.stack([begin, end], 1).ravel() + np.repeat(offsets[rows], 2)])
    inside = np.cumsum([0, *np.stack([0 * begin, (end - begin) * (kinds != Kind.TABLE)], 1).ravel()])
    return 2 * (np.interp(ends, edges, inside) - np.interp(starts, edges, inside)) > ends - starts


def merged(found: list[tuple[int, int, int]]) -> np.ndarray:
    """Starts, ends and kinds. Finds that overlap become one, of the kind that begins first."""
    ranges: list[list[int]] = []
    for start, end, kind in sorted(found, key=lambda own: (own[0], own[2])):
        if ranges and start < ranges[-1][1]:
            ranges[-1][1] = max(ranges[-1][1], end)
        else:
            ranges.append([start, end, kind])
    return np.array(ranges, np.int64).reshape(-1, 3).T


def findings_of(shard: Shard, wanted: np.ndarray) -> pa.Table:
    return shard.row_scores(Step("personal-data", VERSION), wanted.astype(np.uint64), partial(search_rows, shard))


def search_rows(shard: Shard, wanted: np.ndarray) -> pa.Table:
    batches = (batch.filter(wanted[rows]) for rows, batch in shard.batches("text", "spans") if wanted[rows].any())
    return pa.concat_tables([FINDINGS.empty_table(), *map(find_personal, batches)])


def count_findings(ledger: Ledger) -> pa.Array:
    """On the lines that are left."""

    def places(lists: pa.Array) -> np.ndarray:
        return (list_rows(lists) << 32) + lists.flatten().to_numpy()

    found = places(findings_of(ledger.shard, ledger.alive)["lines"].combine_chunks())
    left = found[~np.isin(found, places(ledger["removed_lines"]))]
    return pa.array(np.bincount(left >> 32, minlength=ledger.shard.rows), pa.int32(), mask=~ledger.alive)
