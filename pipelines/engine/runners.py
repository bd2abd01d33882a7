"""Run one linear Beam pipeline on the runner that the recipe names."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from ...core.errors import UserError
from ...core.recipe.cluster import Cluster
from .local import local_cluster, start_importing


class WorkersDied(Exception):
    """The runner has given up on an element."""


@contextmanager
def quiet_beam() -> Iterator[Any]:
    """Beam logs to the root logger. With no handler there, Python would add one that prints for every library."""
    logging.root.addHandler(handler := logging.NullHandler())
    try:
        import apache_beam

        yield apache_beam
    finally:
        logging.root.removeHandler(handler)


@dataclass
class DaskRunner:
    address: str
    workers: Callable[[], int]
    """How many are alive."""
    options: Any = None
    result: Any = None

    def run(self, function: Callable[[Any], Any], elements: list[Any]) -> None:
        """The pipeline must be linear: this runner runs only the last of several branches."""
        with quiet_beam() as beam:
            from apache_beam.runners.dask import dask_runner
            from distributed import KilledWorker

            from .options import ReusedOptions

            flags = [f"--dask_client_address={self.address}", "--dask_partition_size=1"]
            self.options = self.options or ReusedOptions(flags, save_main_session=False)
            pipeline = beam.Pipeline(runner=dask_runner.DaskRunner(), options=self.options)
            pipeline | beam.Create(elements, reshuffle=False) | beam.Map(function)
            self.result = pipeline.run(test_runner_api=False)
            try:
                self.result.wait_until_finish()
            except KilledWorker:
                raise WorkersDied from None
            finally:
                self.result.client.close()

    def cancel(self) -> None:
        self.result.cancel()


@dataclass
class OtherRunner:
    name: str
    options: Sequence[str]

    def run(self, function: Callable[[Any], Any], elements: list[Any]) -> None:
        with quiet_beam() as beam:
            try:
                pipeline = beam.Pipeline(runner=self.name, argv=list(self.options))
            except (ValueError, ImportError) as error:
                raise UserError(f"engine.runner: {self.name} cannot be used. {error}") from None
            # The reshuffle spreads the elements, which would otherwise stay with the worker that created them.
            pipeline | beam.Create(elements, reshuffle=True) | beam.Map(function)
            pipeline.run().wait_until_finish()

    def workers(self) -> int:
        return 1

    def cancel(self) -> None:
        """Never called, since this runner is never seen to have no workers."""


def prepare(config: Cluster) -> None:
    """Begin what can go on while the driver plans its first job."""
    if config.runner == "DaskRunner" and not config.elsewhere:
        start_importing()


@contextmanager
def start_runner(config: Cluster) -> Iterator[DaskRunner | OtherRunner]:
    if config.runner != "DaskRunner":
        yield OtherRunner(config.runner, config.runner_options)
    elif not config.elsewhere:
        with quiet_beam():  # Before the cluster, so as not to wait for its import and then do our own.
            pass
        with local_cluster(config.workers) as cluster:
            yield DaskRunner(cluster.scheduler_address, lambda: len(cluster.scheduler.workers))
    else:
        from .clusters import checked_client, count_workers, named_cluster

        with ExitStack() as stack:
            address = config.address or stack.enter_context(named_cluster(config)).scheduler_address
            client = stack.enter_context(checked_client(address))
            yield DaskRunner(address, partial(count_workers, client))
