"""A Dask cluster of processes on this machine, bound to loopback."""

import logging
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "RAYON_NUM_THREADS"), "1")
# Elsewhere, system libraries are not safe to fork.
FORKING = sys.platform == "linux"
PRELOAD = [f"{__package__}.preload"]
# Compiled code holds the interpreter for long, and a silent worker is not a dead one.
PATIENCE = {"distributed.scheduler.worker-ttl": None}


@contextmanager
def variables(values: dict[str, str]) -> Iterator[None]:
    """For the processes that start meanwhile. Left set, they would confine training here to one thread."""
    usual = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(usual)


@cache
def start_importing() -> None:
    """One process imports what workers need, while the driver does the same, and then forks them all."""
    if FORKING:
        from multiprocessing import forkserver

        forkserver.set_forkserver_preload(PRELOAD)
        # The server would look for modules in the working folder, and not where this process does.
        path = {"PYTHONSAFEPATH": "1", "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
        with variables(ONE_THREAD | path):
            forkserver.ensure_running()


@contextmanager
def local_cluster(workers: int | None) -> Iterator[Any]:
    start_importing()
    import dask
    from distributed import LocalCluster

    settings = PATIENCE | {
        "distributed.worker.multiprocessing-method": "forkserver" if FORKING else "spawn",
        # A worker that pauses near its memory limit never resumes, and the job hangs.
        **{f"distributed.worker.memory.{action}": False for action in ("pause", "spill", "target", "terminate")},
        "distributed.worker.profile.enabled": False,
        "distributed.nanny.pre-spawn-environ": ONE_THREAD,
    }
    with dask.config.set(settings), tempfile.TemporaryDirectory(prefix="herder-", ignore_cleanup_errors=True) as folder:
        with variables(ONE_THREAD):
            cluster = LocalCluster(
                n_workers=workers or dask.system.CPU_COUNT,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
                worker_dashboard_address=None,
                memory_limit=0,
                silence_logs=logging.CRITICAL,
                local_directory=folder,
                preload=PRELOAD,
                # A fork has the environment of the moment when its server started.
                env=dict(os.environ),
            )
        with cluster:
            yield cluster
