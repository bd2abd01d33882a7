"""A record of each run in a workspace: what it asked for, and how it ended. And what the runs have left."""

import secrets
import threading
from collections.abc import Container, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ..core.errors import UserError
from ..core.manifests import read_manifest
from ..core.secrecy import scrub
from ..core.storage import file_names, local_side, read_json, write_json
from ..core.workspace import Visit


class RunRecord:
    def __init__(self, root: Path, name: str) -> None:
        now = datetime.now(UTC)
        self.id = f"{now:%Y%m%d-%H%M%S.%f}-{secrets.token_hex(2)}"
        self.path = root / "runs" / f"{self.id}.json"
        self.name, self.writing = name, threading.Lock()
        self.values: dict[str, Any] = {"id": self.id, "recipe": name, "started": now.isoformat(timespec="seconds")}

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


def take_stock(root: Path) -> dict[str, dict[str, Any]]:
    """For each stage, how many artifacts there are, and what they took."""
    stock: dict[str, dict[str, Any]] = {}
    stages = [own / "artifacts" / name for own in {root, local_side(root)} for name in file_names(own / "artifacts")]
    for stage in sorted(stages, key=lambda stage: stage.name):
        entry = stock.setdefault(stage.name, {"done": 0, "unfinished": 0, "bytes": 0, "seconds": 0.0})
        for folder in (stage / name for name in file_names(stage) if not name.endswith((".lock", ".json"))):
            try:
                manifest = None if folder.suffix == ".draft" else read_manifest(folder)
            except (OSError, ValueError):
                manifest = None
            entry["done" if manifest else "unfinished"] += 1
            if manifest:
                entry["bytes"] += sum(manifest["files"].values())
                entry["seconds"] += manifest["timing"]["seconds"]
    return stock
