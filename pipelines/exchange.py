"""A shuffle through files: each sender writes one, with a batch for each receiver."""

import math
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa

from ..core.artifacts import atomically

PARTITION_ROWS = 4_000_000


def partitions_for(rows: int) -> int:
    """It follows the data and not the workers, so a resumed stage cuts its data the same way."""
    return max(2, math.ceil(rows / PARTITION_ROWS))


@dataclass(frozen=True)
class Exchange:
    folder: Path
    senders: int
    receivers: int

    def send(self, sender: int, table: pa.Table, keys: np.ndarray) -> None:
        """Rows with equal keys reach the same receiver."""
        receivers = (keys.astype(np.uint64) % np.uint64(self.receivers)).astype(np.int64)
        order = np.argsort(receivers, kind="stable")
        bounds = np.searchsorted(receivers[order], np.arange(self.receivers + 1))
        rows = pa.record_batch([column.combine_chunks() for column in table.take(order).columns], table.schema)
        with atomically(self.folder / f"{sender}.arrow") as partial, pa.ipc.new_file(partial, table.schema) as writer:
            for start, end in pairwise(bounds):
                writer.write_batch(rows.slice(start, end - start))

    def receive(self, receiver: int) -> pa.Table:
        batches = []
        for sender in range(self.senders):
            with pa.OSFile(str(self.folder / f"{sender}.arrow")) as file:
                batches.append(pa.ipc.open_file(file).get_batch(receiver))
        return pa.Table.from_batches(batches)
