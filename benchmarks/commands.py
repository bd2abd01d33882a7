"""Run a command as a whole process, and measure it."""

import subprocess
import sys
import sysconfig
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

HERDER = Path(sysconfig.get_path("scripts"), "herder")
TOKENIZER = "HuggingFaceTB/SmolLM2-135M"


class Measured(NamedTuple):
    seconds: float
    megabytes: float
    """The peak of the resident memory of the process and its children together, if it was watched."""


def measured(*command, memory: bool = False) -> Measured:
    started, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as log:
        process = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=log)
        while memory and process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(own.memory_info().rss for own in [process, *process.children(recursive=True)]))
            time.sleep(0.1)
        if process.wait():
            log.seek(0)
            sys.exit(log.read())
    return Measured(time.perf_counter() - started, peak / 1e6)
