"""An artifact is a folder with a manifest. It is found by a key that covers all that affects it."""

import hashlib
import json
import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, TypedDict

import xxhash
from filelock import FileLock

from .documents import Counts
from .errors import UserError

FORMAT = 1
MANIFEST = "manifest.json"


def digest(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:24]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Give a name to write to, which becomes `path` only once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{os.getpid()}-{path.name}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, value: Any) -> None:
    with atomically(path) as partial:
        partial.write_text(json.dumps(value, indent=1) + "\n", encoding="utf-8")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


@dataclass(frozen=True)
class Step:
    """A piece of work, described fully enough to tell whether it has been done."""

    stage: str
    version: int
    config: dict[str, Any] = field(default_factory=dict)
    inputs: dict[str, Any] = field(default_factory=dict)
    """The keys of artifacts and the fingerprints of files."""

    @cached_property
    def key(self) -> str:
        return digest(self.stage, self.version, self.config, self.inputs)


class Outcome(TypedDict, total=False):
    counts: Counts
    metrics: dict[str, Any]
    notices: list[str]
    columns: list[str]
    """Of a corpus stage: the columns of its ledger that belong in `documents/`."""


@dataclass(frozen=True)
class Source:
    """A file or folder to read, or a model on the hub, with a key for its content."""

    path: str
    key: str
    revision: str | None = None


@dataclass(frozen=True)
class Artifact:
    path: Path
    key: str

    @cached_property
    def manifest(self) -> dict[str, Any]:
        manifest = read_json(self.path / MANIFEST)
        if manifest["format"] > FORMAT:
            raise UserError(f"{self.path} has format {manifest['format']}, from a newer herder. Upgrade to read it.")
        return manifest

    @property
    def done(self) -> bool:
        """Whether it has been committed, and its files are all still there."""
        try:
            sizes = read_json(self.path / MANIFEST)["files"]
            return all((self.path / name).stat().st_size == size for name, size in sizes.items())
        except (FileNotFoundError, ValueError):
            return False

    @property
    def counts(self) -> Counts:
        return self.manifest["counts"]

    @property
    def metrics(self) -> dict[str, Any]:
        return self.manifest["metrics"]

    @property
    def model(self) -> Source:
        return self.part("model")

    def files(self, *starts: str) -> dict[str, Path]:
        """All its files by name, or those whose names start so."""
        return {name: self.path / name for name in self.manifest["files"] if name.startswith(starts or "")}

    def part(self, name: str) -> Source:
        return Source(str(self.path / name), f"{self.key}/{name}")


@dataclass(frozen=True)
class Draft:
    """Where an artifact is made. After a crash, the next attempt finds it as it was left."""

    path: Path

    @property
    def scratch(self) -> Path:
        """For checkpoints and exchanged hashes, which are not part of the result."""
        return self.path / ".scratch"


Work = Callable[[Draft], Outcome]


def locate(folder: Path, step: Step) -> Artifact:
    return Artifact(folder / step.stage / step.key, step.key)


def ensure(folder: Path, step: Step, work: Work) -> Artifact:
    """Return the step's artifact, and do the work only if it is not there."""
    artifact = locate(folder, step)
    if artifact.done:
        return artifact
    draft = Draft(artifact.path.with_suffix(".draft"))
    artifact.path.parent.mkdir(parents=True, exist_ok=True)
    # The operating system frees this lock when its holder dies.
    with FileLock(artifact.path.with_suffix(".lock")):
        if not artifact.done:
            shutil.rmtree(artifact.path, ignore_errors=True)
            draft.scratch.mkdir(parents=True, exist_ok=True)
            started = time.monotonic()
            outcome = work(draft)
            commit(draft, artifact, step, outcome, time.monotonic() - started)
    return artifact


def commit(draft: Draft, artifact: Artifact, step: Step, outcome: Outcome, seconds: float) -> None:
    for partial in list(draft.path.rglob(".partial-*")):
        if partial.is_file():
            partial.unlink()
    paths = sorted(path for path in draft.path.rglob("*") if path.is_file() and draft.scratch not in path.parents)
    sizes = {path.relative_to(draft.path).as_posix(): path.stat().st_size for path in paths}
    sizes.pop(MANIFEST, None)
    manifest = {
        "format": FORMAT,
        "stage": step.stage,
        "version": step.version,
        "key": step.key,
        "config": step.config,
        "inputs": step.inputs,
        "metrics": {},
        **outcome,
        "timing": {"finished": datetime.now(UTC).isoformat(timespec="seconds"), "seconds": round(seconds, 3)},
        "files": sizes,
    }
    write_json(draft.path / MANIFEST, manifest)
    draft.path.rename(artifact.path)
    # Scratch goes last: a crash just before the rename must still find it whole.
    shutil.rmtree(Draft(artifact.path).scratch, ignore_errors=True)
