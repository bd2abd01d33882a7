"""What a worker does for each element of a job."""

import logging
import os
import secrets
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

import xxhash

from ...core.allocator import keep_freed_memory
from ...core.artifacts import Draft, usage
from ...core.errors import UserError
from ...core.secrecy import scrub
from ...core.storage import noting_writes, write_json

LOGGED_LINES, LOGGED_CHARACTERS = 20, 2000


@cache
def herder_version() -> str:
    """With a hash of the code that workers run, since two checkouts may give the same number."""
    code = xxhash.xxh3_64()
    for package in ("herder.core", "herder.pipelines"):
        for path in sorted(Path(import_module(package).__file__ or "").parent.rglob("*.py")):
            code.update(path.read_bytes().replace(b"\r\n", b"\n"))
    return f"{version('herder')}+{code.hexdigest()[:8]}"


def wrong_version(worker: str, theirs: str | None, ours: str) -> UserError:
    has = f"herder {theirs}" if theirs else "no herder, or an older one"
    return UserError(f"{worker} has {has}, and this command is herder {ours}. Install the same one on both.")


class Clock(threading.local):
    loading = 0.0


clock = Clock()


@contextmanager
def loading() -> Iterator[None]:
    """Marks what a process does only once, which an estimate must not multiply. It also serves as a decorator."""
    before, started = clock.loading, time.perf_counter()
    try:
        yield
    finally:
        clock.loading = before + time.perf_counter() - started


class Logged(logging.Handler):
    """Keeps what this thread logs, such as the warnings of a user's filter."""

    def __init__(self) -> None:
        super().__init__()
        self.thread, self.lines = threading.get_ident(), list[tuple[int, str]]()

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread == self.thread and len(self.lines) < LOGGED_LINES:
            self.lines.append((record.levelno, scrub(self.format(record))[:LOGGED_CHARACTERS]))


@contextmanager
def keeping_log() -> Iterator[list[tuple[int, str]]]:
    logging.root.addHandler(logged := Logged())
    try:
        yield logged.lines
    finally:
        logging.root.removeHandler(logged)


@dataclass(frozen=True)
class Attempt:
    """Workers and the driver speak through files, which every runner allows."""

    function: Callable[[Any], Any]
    draft: Path
    title: str
    version: str | None
    """The driver's, if workers could have another."""

    @property
    def folder(self) -> Path:
        return Draft(self.draft).scratch / "jobs" / self.title

    @property
    def receipts(self) -> Path:
        return self.folder / "done"

    @property
    def marks(self) -> Path:
        """One for each attempt that has begun and not ended. Those of a worker that died stay."""
        return self.folder / "begun"

    @property
    def failure(self) -> Path:
        """A user's error, which runners would wrap. It also ends the job early."""
        return self.folder / "failure.json"

    def __call__(self, element: tuple[int, Any]) -> int:
        number, descriptor = element
        if (self.receipts / f"{number}.json").exists() or self.failure.exists():
            return number
        write_json(mark := self.marks / f"{number}-{secrets.token_hex(4)}", None)
        try:
            if self.version and self.version != herder_version():
                raise wrong_version("A worker", herder_version(), self.version)
            write_json(self.receipts / f"{number}.json", self.timed(descriptor))
        except UserError as error:
            write_json(self.failure, str(error))
        finally:
            mark.unlink(missing_ok=True)
        return number

    def timed(self, descriptor: Any) -> dict[str, Any]:
        from numba.core.event import install_timer

        keep_freed_memory()
        compiling: list[float] = []
        stored = usage.bytes
        started = time.perf_counter() - clock.loading
        with install_timer("numba:compiler_lock", compiling.append), keeping_log() as lines, noting_writes() as written:
            result = self.function(descriptor)
        seconds = max(0.0, time.perf_counter() - clock.loading - started - sum(compiling))
        draft, worker = f"{self.draft}{os.sep}", f"{socket.gethostname()}:{os.getpid()}"
        files = {name.removeprefix(draft): size for name, size in written.items() if name.startswith(draft)}
        cost = {"seconds": seconds, "bytes": usage.bytes - stored}
        return {"result": result, "files": files, "worker": worker, "log": lines} | cost
