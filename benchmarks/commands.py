"""Run a command as a whole process, and measure it with all that it starts."""

import resource
import subprocess
import sys
import sysconfig
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

HERDER = Path(sysconfig.get_path("scripts"), "herder")
TOKENIZER = "HuggingFaceTB/SmolLM2-135M"
WATCHING_SHARE = 0.04
"""How much of a core the watching of memory may take from the command."""


class Measured(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    """The peak of the processes' proportional set sizes together, so shared pages count once. It is 0 if unwatched."""
    resident_megabytes: float
    """The same of their resident sizes, in which a shared page counts once for each."""


class Watcher(threading.Thread):
    """Samples a tree of processes until `ended` is set."""

    def __init__(self, root: psutil.Process) -> None:
        super().__init__(daemon=True)
        self.root, self.ended = root, threading.Event()
        self.peak_bytes = self.peak_resident_bytes = 0
        self.cpu_seconds: dict[int, float] = {}

    def run(self) -> None:
        pause = 0.01
        while not self.ended.wait(pause):
            started = time.thread_time()
            with suppress(psutil.Error):
                self.sample()
            pause = (time.thread_time() - started) / WATCHING_SHARE

    def sample(self) -> None:
        sizes = []
        for process in [self.root, *self.root.children(recursive=True)]:
            with suppress(psutil.Error):
                times = process.cpu_times()
                self.cpu_seconds[process.pid] = times.user + times.system
                sizes.append(process.memory_full_info())
        self.peak_bytes = max(self.peak_bytes, sum(size.pss for size in sizes))
        self.peak_resident_bytes = max(self.peak_resident_bytes, sum(size.rss for size in sizes))


def reaped_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measured(*command: object, memory: bool = False, cwd: Path | None = None) -> Measured:
    with tempfile.TemporaryFile("w+") as log:
        started, earlier = time.perf_counter(), reaped_cpu_seconds()
        process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=log, cwd=cwd)
        watcher = Watcher(psutil.Process(process.pid))
        if memory:
            watcher.start()
        status = process.wait()
        seconds = time.perf_counter() - started
        watcher.ended.set()
        if status:
            log.seek(0)
            sys.exit(log.read())
    # The kernel's count lacks processes that nobody waited for, and the samples lack each one's last moments.
    cpu_seconds = max(reaped_cpu_seconds() - earlier, sum(watcher.cpu_seconds.copy().values()))
    return Measured(seconds, cpu_seconds, watcher.peak_bytes / 1e6, watcher.peak_resident_bytes / 1e6)
