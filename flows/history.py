"""A record of each run in a workspace: what it asked for, and how it ended."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ..core.storage import read_json, write_json
from ..core.workspace import Visit


class RunRecord:
    def __init__(self, root: Path, name: str) -> None:
        now = datetime.now(UTC)
        self.id = f"{now:%Y%m%d-%H%M%S.%f}-{secrets.token_hex(2)}"
        self.path = root / "runs" / f"{self.id}.json"
        self.values: dict[str, Any] = {"id": self.id, "recipe": name, "started": now.isoformat(timespec="seconds")}

    def update(self, **values: Any) -> None:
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
                self.update(state="failed" if isinstance(error, Exception) else "interrupted", error=str(error))
                raise
            self.update(state="completed")


def read_runs(root: Path) -> list[dict[str, Any]]:
    """Oldest first."""
    runs = []
    for path in sorted((root / "runs").glob("[0-9]*.json")):
        if (run := read_json(path))["state"] == "running":
            try:
                with FileLock(path.with_suffix(".lock"), blocking=False):
                    run = read_json(path)
                    run["state"] = run["state"].replace("running", "killed")
            except Timeout:
                pass
        runs.append(run)
    return runs
