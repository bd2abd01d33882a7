"""All that dedup needs of a text. It is computed once, so no later step reads the text."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash

from ...core.artifacts import Step
from ...core.lots import hashes
from ...core.recipe.corpus import MinHash
from ..arrays import as_column, as_lists
from ..shards import Shard
from ..text.segment import segment
from .minhash import signatures
from .urls import normalise

# In place of the hash of a line that cannot be removed.
BLANK, SPARED = 0, 1


def wide_hashes(values: Iterable[Any]) -> pa.Array:
    return as_column(np.frombuffer(b"".join(map(xxhash.xxh3_128_digest, values)), np.uint64).reshape(-1, 2))


def fingerprint(batch: pa.Table, config: MinHash) -> pa.Table:
    found, ids, urls = segment(batch["text"]), batch["id"].to_pylist(), batch["url"].to_pylist()
    signed = signatures(found, config)
    lines = np.where(found.spared(batch["spans"]) & (found.line_hashes != BLANK), np.uint64(SPARED), found.line_hashes)
    return pa.table({
        "signature": as_column(signed),
        "identity": wide_hashes(signed),
        "address": wide_hashes(normalise(url).encode() for url in urls),
        "has_address": pa.array([bool(url) for url in urls], pa.bool_()),
        "name": hashes(url or id for id, url in zip(ids, urls, strict=True)),
        "lines": as_lists(lines, found.text_lines),
    })  # fmt: skip


def method(config: MinHash) -> dict[str, int]:
    """Signatures can be compared only if these agree."""
    return {"version": 1, "shingle": config.shingle, "hashes": config.bands * config.rows}


def fingerprints(shard: Shard, config: MinHash | None, *columns: str) -> pa.Table:
    settings, needed = config or MinHash(), ("id", "url", "text", "spans")

    def compute() -> pa.Table:
        batches = (batch for _, batch in shard.batches(*needed)) if shard.rows else [shard.read(*needed)]
        return pa.concat_tables(fingerprint(batch, settings) for batch in batches)

    return shard.scores(Step("fingerprints", 1, method(settings)), compute, *columns)
