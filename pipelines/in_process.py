"""A small corpus is done in herder's own process, in about the time that Beam and the workers would take to start."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from ..core.parquet import open_table
from ..core.recipe.cluster import Cluster

# So many bytes of pages or of text are about 6 s of work, and the start takes about 4.
SMALL_BYTES, SMALL_PARTS = 24_000_000, 64


def is_small(engine: Cluster, sizes: Iterable[float]) -> bool:
    """From the bytes of each part of a stage's work. Whoever says where or in how many processes it runs is obeyed."""
    if engine.workers or engine.elsewhere or "runner" in engine.model_fields_set:
        return False
    total = 0.0
    for parts, size in enumerate(sizes, 1):
        total += size
        if total > SMALL_BYTES or parts > SMALL_PARTS:
            return False
    return True


def unpacked_bytes(table: Path) -> int:
    with open_table(table) as file:
        return sum(file.metadata.row_group(number).total_byte_size for number in range(file.num_row_groups))


class InProcess:
    """It stands in for a runner."""

    def run(self, function: Callable[[Any], Any], elements: list[Any]) -> None:
        from threadpoolctl import threadpool_limits

        # As in a worker. With more threads, a matrix product may be rounded otherwise.
        with threadpool_limits(1):
            for element in elements:
                function(element)

    def workers(self) -> int:
        return 1

    def cancel(self) -> None:
        """Never called, since this process is alive for as long as it can ask."""
