"""Dask clusters whose workers are other programs: one that is running, or one that herder starts."""

import logging
import pkgutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import dask
from distributed import Client, WorkerPlugin

from ...core.errors import UserError
from ...core.progress import announce
from ...core.recipe.cluster import Cluster
from ...core.storage import user_cache
from .local import ONE_THREAD, PATIENCE
from .worker import herder_version, wrong_version

QUEUES = {"slurm": "SLURM", "pbs": "PBS", "sge": "SGE", "lsf": "LSF", "htcondor": "HTCondor"}
CONNECT_SECONDS = 10
LOOPBACK, PLUGIN = "127.0.0.1", "herder-never-pause"


@contextmanager
def named_cluster(config: Cluster) -> Iterator[Any]:
    name = config.cluster or ""
    name = f"dask_jobqueue:{QUEUES[name.lower()]}Cluster" if name.lower() in QUEUES else name
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(PATIENCE))
        try:
            kind, options = pkgutil.resolve_name(name), dict(config.cluster_options)
            if any(base.__name__ == "JobQueueCluster" for base in kind.__mro__):
                options = queue_options(options)
            cluster = stack.enter_context(kind(**options))
            cluster.scale(config.workers)
            with suppress(AttributeError):
                cluster.sync(cluster._correct_state)  # Or a job that cannot be submitted would only be logged.
        except Exception as error:  # The class is the user's choice, and so are its errors.
            cause = " ".join(f"{type(error).__name__}: {error}".split())
            raise UserError(f"engine.cluster: {config.cluster} could not be started. {cause[:600]}") from None
        stack.enter_context(dask.config.set(credentials(cluster.security)))
        yield cluster


def queue_options(given: dict[str, Any]) -> dict[str, Any]:
    """Whoever reaches a scheduler can run code on it. So it listens on loopback, or else asks for a certificate."""
    scheduler = {"dashboard": False, "dashboard_address": f"{LOOPBACK}:0"} | given.get("scheduler_options", {})
    options: dict[str, Any] = {
        "processes": given.get("cores", 1),
        "python": sys.executable,
        "silence_logs": logging.CRITICAL,
    }
    if given.get("interface") or scheduler.keys() & {"host", "interface"}:
        (keys := user_cache() / "keys").mkdir(0o700, parents=True, exist_ok=True)
        options |= {"security": True, "shared_temp_directory": str(keys)}
    else:
        scheduler["host"] = LOOPBACK
        announce("cluster", "listens on loopback. For other machines, set engine.cluster_options.interface.")
    prologue = [f"export {name}={value}" for name, value in ONE_THREAD.items()]
    extra = ["--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0"]
    return (options | given) | {
        "scheduler_options": scheduler,
        "job_script_prologue": [*prologue, *given.get("job_script_prologue", [])],
        "worker_extra_args": [*extra, *given.get("worker_extra_args", [])],
    }


def credentials(security: Any) -> dict[str, str]:
    """Beam makes its own client, which can be given them only through Dask's settings."""
    names = {"ca-file": "tls_ca_file", "client.cert": "tls_client_cert", "client.key": "tls_client_key"}
    found = {f"distributed.comm.tls.{key}": getattr(security, name, None) for key, name in names.items()}
    return {key: value for key, value in found.items() if value}


@contextmanager
def checked_client(address: str) -> Iterator[Client]:
    """A client of a cluster whose present workers have the driver's herder."""
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise UserError(f"engine.address: no Dask scheduler answers at {address}. {error}") from None
    with client:
        for worker, found in client.run(version_there(), on_error="return").items():
            if found != herder_version():
                raise wrong_version(f"Worker {worker}", found if isinstance(found, str) else None, herder_version())
        client.register_plugin(never_pausing(), PLUGIN)
        try:
            yield client
        finally:
            with suppress(Exception):  # The scheduler may be gone.
                client.unregister_worker_plugin(PLUGIN)


def count_workers(client: Client) -> int:
    try:
        return len(client.nthreads())
    except Exception:  # The scheduler has gone, which the job itself will report.
        return 0


# These are defined inside functions so that they travel by value, to programs that may have no herder.


def version_there() -> Any:
    def ask() -> str:
        import importlib

        return importlib.import_module("herder.pipelines.engine.worker").herder_version()

    return ask


def never_pausing() -> WorkerPlugin:
    class NeverPause(WorkerPlugin):
        """A worker that pauses near its memory limit never resumes, and the job hangs."""

        def setup(self, worker: Any) -> None:
            self.usual, worker.memory_manager.memory_pause_fraction = worker.memory_manager.memory_pause_fraction, False

        def teardown(self, worker: Any) -> None:
            worker.memory_manager.memory_pause_fraction = self.usual

    return NeverPause()
