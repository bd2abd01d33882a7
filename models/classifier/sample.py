"""An even sample of a corpus. A larger one holds the smaller, so its answers are not asked for again."""

from typing import Any

import numpy as np

from ...core.artifacts import Artifact
from ...core.lots import lots
from ...core.parquet import open_table, read_table

COLUMNS = ["id", "url", "language", "text"]


def sample_documents(corpus: Artifact, count: int, characters: int) -> list[dict[str, Any]]:
    paths, lowest = list(corpus.files("documents/").values()), np.zeros(0)
    for path in paths:
        lowest = np.sort(np.concatenate([lowest, lots(read_table(path, "id")["id"].to_pylist())]))[:count]
    rows: list[dict[str, Any]] = []
    for path in paths:
        with open_table(path) as file:
            for batch in file.iter_batches(1024, columns=[name for name in COLUMNS if name in file.schema_arrow.names]):
                chosen = batch.filter(lots(batch["id"].to_pylist()) <= lowest[-1]).to_pylist()
                rows += (row | {"text": row["text"][:characters]} for row in chosen)
    return [rows[number] for number in np.argsort(lots(row["id"] for row in rows), kind="stable")[:count]]
