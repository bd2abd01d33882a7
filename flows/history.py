"""A record of each run in a workspace: what it asked for, and how it ended."""

import threading
from collections.abc import Container, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ..core.claims import begun_now
from ..core.errors import UserError
from ..core.secrecy import scrub
from ..core.storage import read_json, write_json
from ..core.workspace import Visit


class RunRecord:
    def __init__(self, root: Path, name: str) -> None:
        self.values = begun_now() | {"recipe": name}
        self.id = self.values["id"]
        self.path = root / "runs" / f"{self.id}.json"
        self.name, self.writing = name, threading.Lock()

    def update(self, **values: Any) -> None:
        with self.writing:
            write_json(self.path, self.values | values)
            self.values |= values

    def note(self, visit: Visit) -> None:
        self.update(steps=[*self.values["steps"], visit.describe()])

    @contextmanager
    def running(self) -> Iterator[None]:
        """The lock is held for as long as the process lives, which tells a live run from a killed one."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self.path.with_suffix(".lock")):
            self.update(state="running", steps=[])
            try:
                yield
            except BaseException as error:
                if self.values.get("cancelled"):
                    self.update(state="cancelled", progress=None)
                elif isinstance(error, Exception):
                    self.update(state="failed", error=explain(error), progress=None)
                else:
                    self.update(state="interrupted", progress=None)
                raise
            self.update(state="completed", progress=None)


def explain(error: Exception) -> str:
    return str(error) if isinstance(error, UserError) else scrub(f"{type(error).__name__}: {error}")


def read_runs(root: Path, known: Container[str] = ()) -> list[dict[str, Any]]:
    """Oldest first, without those whose ids are `known`."""
    runs = []
    for path in sorted((root / "runs").glob("[0-9]*.json")):
        if path.stem in known:
            continue
        if (run := read_json(path))["state"] == "running":
            try:
                with FileLock(path.with_suffix(".lock"), blocking=False):
                    run = read_json(path)
                    run["state"] = run["state"].replace("running", "killed")
            except Timeout:
                pass
        runs.append(run)
    return runs
