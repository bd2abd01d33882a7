"""Where Beam's jobs run: a Dask cluster of spawned processes, bound to loopback."""

import logging
import os
import signal
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from ..core.recipe.schema import Engine

ONE_THREAD = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "RAYON_NUM_THREADS")


@contextmanager
def quiet_beam() -> Iterator[Any]:
    """Beam logs to the root logger. With no handler there, Python would add one that prints for every library."""
    logging.root.addHandler(handler := logging.NullHandler())
    try:
        import apache_beam

        yield apache_beam
    finally:
        logging.root.removeHandler(handler)


def dask_setup(_: Any) -> None:
    """Dask calls this in each worker, before any job."""
    # Ctrl-C reaches the whole process group. The driver answers it, and stops the workers.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    logging.root.addHandler(logging.NullHandler())
    import_module("apache_beam")


@contextmanager
def local_cluster(engine: Engine) -> Iterator[str]:
    """Yield the scheduler's address."""
    import dask
    from distributed import LocalCluster

    settings = {
        "distributed.worker.multiprocessing-method": "spawn",
        # A worker that pauses near its memory limit never resumes, and the job hangs.
        **{f"distributed.worker.memory.{action}": False for action in ("pause", "spill", "target", "terminate")},
        "distributed.worker.profile.enabled": False,
        # Compiled code holds the interpreter for long, and a silent worker is not a dead one.
        "distributed.scheduler.worker-ttl": None,
        "distributed.nanny.pre-spawn-environ": dict.fromkeys(ONE_THREAD, 1),
    }
    usual = {name: os.environ[name] for name in ONE_THREAD if name in os.environ}
    with dask.config.set(settings), tempfile.TemporaryDirectory(prefix="herder-", ignore_cleanup_errors=True) as folder:
        cluster = LocalCluster(
            n_workers=engine.workers or dask.system.CPU_COUNT,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            worker_dashboard_address=None,
            memory_limit=0,
            silence_logs=logging.CRITICAL,
            local_directory=folder,
            preload=[__name__],
        )
        # Dask sets the workers' variables in this process too, where they would confine training to one thread.
        for name in ONE_THREAD:
            os.environ.pop(name, None)
        os.environ.update(usual)
        with cluster:
            yield cluster.scheduler_address


def run_pipeline(address: str, function: Callable[[Any], Any], elements: list[Any]) -> None:
    """One linear pipeline. DaskRunner runs only the last of several branches."""
    with quiet_beam() as beam:
        from apache_beam.options.pipeline_options import PipelineOptions
        from apache_beam.runners.dask.dask_runner import DaskRunner

        options = PipelineOptions(
            [f"--dask_client_address={address}", "--dask_partition_size=1"], save_main_session=False
        )
        pipeline = beam.Pipeline(runner=DaskRunner(), options=options)
        pipeline | beam.Create(elements, reshuffle=False) | beam.Map(function)
        result = pipeline.run()
        try:
            result.wait_until_finish()
        finally:
            result.client.close()
