"""A shuffle through files: each sender writes one, with a batch for each receiver."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise, product
from pathlib import Path

import numpy as np
import pyarrow as pa

from ..core.parquet import open_arrow
from ..core.storage import atomically, read_each
from .jobs import Jobs

PARTITION_BYTES = 32_000_000
# Past this many reads for each sender and receiver, a relay costs less than it saves.
DIRECT_READS = 100
RECEIVER = "_receiver"


def partitions_for(rows: int, row_bytes: int = 16) -> int:
    """It follows the data and not the workers, so a resumed stage cuts its data the same way."""
    return max(1, math.ceil(rows * row_bytes / PARTITION_BYTES))


def write_batches(path: Path, table: pa.Table, numbers: np.ndarray, count: int) -> None:
    order = np.argsort(numbers.astype(np.min_scalar_type(count)), kind="stable")
    bounds = np.searchsorted(numbers[order], np.arange(count + 1))
    rows = pa.record_batch([column.combine_chunks() for column in table.take(order).columns], table.schema)
    with atomically(path) as partial, pa.ipc.new_file(partial, table.schema) as writer:
        for start, end in pairwise(bounds):
            writer.write_batch(rows.slice(start, end - start))


def read_batches(paths: Sequence[Path], number: int) -> pa.Table:
    def read(path: Path) -> pa.RecordBatch:
        with open_arrow(path) as file:
            return pa.ipc.open_file(file).get_batch(number)

    return pa.Table.from_batches(read_each(read, paths))


@dataclass(frozen=True)
class Exchange:
    """Between the job that sends and the job that receives, the driver calls `deliver`.

    Every receiver reading from every sender takes time as their product. So in a large exchange, senders address
    groups of receivers, and relays gather what a block of senders has for a group.
    """

    folder: Path
    senders: int
    receivers: int

    @property
    def group(self) -> int:
        direct = self.senders * self.receivers <= DIRECT_READS * (self.senders + self.receivers)
        return 1 if direct else math.isqrt(self.receivers)

    @property
    def groups(self) -> int:
        return math.ceil(self.receivers / self.group)

    @property
    def blocks(self) -> int:
        """As many as a group has receivers, so that a relay holds no more than a receiver."""
        return min(self.group, self.senders)

    def send(self, sender: int, table: pa.Table, keys: np.ndarray) -> None:
        """Rows with equal keys reach the same receiver."""
        receivers = (keys.astype(np.uint64) % np.uint64(self.receivers)).astype(np.int32)
        if self.group > 1:
            table = table.append_column(RECEIVER, pa.array(receivers % self.group))
        write_batches(self.folder / f"{sender}.arrow", table, receivers // self.group, self.groups)

    def deliver(self, jobs: Jobs) -> None:
        if self.group > 1:
            relays = list(product(range(self.groups), range(self.blocks)))
            jobs.run(f"relaying {self.folder.name}", partial(Exchange.relay, self), relays)

    def relay(self, relay: tuple[int, int]) -> None:
        group, block = relay
        senders = range(block * self.senders // self.blocks, (block + 1) * self.senders // self.blocks)
        table = read_batches([self.folder / f"{sender}.arrow" for sender in senders], group)
        path = self.folder / f"{group}-{block}.arrow"
        write_batches(path, table.drop_columns(RECEIVER), table[RECEIVER].to_numpy(), self.group)

    def receive(self, receiver: int) -> pa.Table:
        """Rows come in the order of their senders."""
        if self.group == 1:
            return read_batches([self.folder / f"{sender}.arrow" for sender in range(self.senders)], receiver)
        group, member = divmod(receiver, self.group)
        return read_batches([self.folder / f"{group}-{block}.arrow" for block in range(self.blocks)], member)
