"""What a local worker has ready before its first job. Dask calls `dask_setup` in each.

Where workers are forked, this runs once, on a core that is idle while the driver does its own imports.
"""

import gc
import logging
import signal
from importlib import import_module
from typing import Any

from .runners import quiet_beam

MODULES = ("apache_beam.runners.dask.dask_runner", "distributed", "..ingest", "..dedup.stage", "..filters.heuristics")

# What is imported stays, so looking for garbage in it is wasted, and would copy the pages that forks share.
gc.disable()
with quiet_beam():
    for name in MODULES:
        import_module(name, __package__)
import_module("numba.core.registry").cpu_target.target_context.refresh()
import_module("..text.segment", __package__).tables()
gc.freeze()
gc.enable()


def dask_setup(_: Any) -> None:
    # Ctrl-C reaches the whole process group. The driver answers it, and stops the workers.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    logging.root.addHandler(logging.NullHandler())
