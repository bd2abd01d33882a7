"""What the mix needs to know of each document, which is stored beside its tokens."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ...core.lots import as_lots, lots

# An input's own column of one of these names counts only if it is of the right kind.
FACETS = dict.fromkeys(("source", "domain", "language", "topic", "benchmark_training"), pa.string())


def describe(file: pq.ParquetFile) -> dict[str, pa.Array | pa.ChunkedArray | np.ndarray]:
    table = file.read(["id", "url", "family", "quality", *FACETS], use_threads=False)
    kinds = dict(zip(table.column_names, table.schema.types, strict=True))
    columns = {"id": table["id"], "domain": pa.repeat("general", len(table))}
    texts = (pa.string(), pa.large_string())
    columns |= {name: table[name].cast(pa.string()) for name in FACETS if kinds.get(name) in texts}
    if pa.types.is_floating(kind := kinds.get("quality", pa.null())) or pa.types.is_integer(kind):
        columns["quality"] = table["quality"].cast(pa.float32(), safe=False)
    own = lots(url or id for id, url in zip(table["id"].to_pylist(), table["url"].to_pylist(), strict=True))
    if kinds.get("family") == pa.uint64():
        # A document has the lot of the oldest that it replaced, so a newer capture or a near-copy stays on its side.
        inherited = as_lots(table["family"].fill_null(0).to_numpy())
        own = np.where(table["family"].is_valid().to_numpy(), inherited, own)
    return columns | {"lot": own}
