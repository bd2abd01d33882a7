"""What a local worker has imported before its first job. Dask calls `dask_setup` in each."""

import logging
import signal
from importlib import import_module
from typing import Any

from .runners import quiet_beam

with quiet_beam():
    for name in ("apache_beam.runners.dask.dask_runner", "distributed", "..ingest"):
        import_module(name, __package__)


def dask_setup(_: Any) -> None:
    # Ctrl-C reaches the whole process group. The driver answers it, and stops the workers.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    logging.root.addHandler(logging.NullHandler())
