"""An artifact is a folder with a manifest. It is found by a key that covers all that affects it."""

import hashlib
import json
import re
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypedDict

from .documents import Counts
from .manifests import FORMAT, MANIFEST, REREAD_BYTES, checksums_of, damage_in, read_manifest
from .manifests import file_digest as file_digest
from .progress import announce
from .storage import (
    copy_file,
    file_sizes,
    is_remote,
    locked,
    make_folder,
    read_each,
    read_json,
    remove_folder,
    take_turn,
    write_json,
)

KEY = re.compile("[0-9a-f]{24}")
PATIENCE_SECONDS = 10


def digest(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:24]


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
    sources: dict[str, str]
    """The user's files that it was read from, with their fingerprints."""
    timing: dict[str, Any]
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
        return read_manifest(self.path)

    @property
    def done(self) -> bool:
        """Whether it has been committed, and is still whole."""
        return not self.damage

    @property
    def damage(self) -> str | None:
        if own := damage_in(self.path):
            return own
        try:
            texts = self.texts()
        except (FileNotFoundError, ValueError):
            return "shards.json cannot be read"
        found = read_each(partial(damage_in, reread_bytes=REREAD_BYTES // max(1, len(texts))), texts)
        return next((f"in text/{text.name}, {own}" for text, own in zip(texts, found, strict=True) if own), None)

    def texts(self) -> list[Path]:
        """An extraction's text is an artifact for each split, which later stages read without asking for it."""
        if self.path.parent.name != "extraction":
            return []
        keys = dict.fromkeys(shard["key"] for shard in read_json(self.path / "shards.json"))
        return [self.path.parent.parent / "text" / key for key in keys]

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


class Usage(threading.local):
    bytes = 0
    """Of the artifacts that this thread has made."""


usage = Usage()


def locate(folder: Path, step: Step) -> Artifact:
    return Artifact(folder / step.stage / step.key, step.key)


def holder_of(path: Path) -> Artifact | None:
    """The artifact that a file or folder is a part of."""
    for folder in (path, *path.parents):
        if KEY.fullmatch(folder.name) and folder.parent.parent.name == "artifacts":
            return Artifact(folder, folder.name)
    return None


def ensure(folder: Path, step: Step, work: Work, spread: bool = False) -> Artifact:
    """Return the step's artifact, and do the work only if it is not there.

    The draft is a local folder, unless the work is `spread` over workers, who must all reach it.
    """
    artifact, name = locate(folder, step), f"{step.stage}/{step.key}"
    if artifact.done:
        return artifact
    with only_maker(artifact, name):
        if damage := artifact.damage:
            # In an object store, a folder without a manifest is a draft.
            if (artifact.path / MANIFEST if is_remote(folder) else artifact.path).exists():
                announce(name, f"is damaged, and is made again: {damage}")
                remove_folder(artifact.path)
            with drafting(artifact, spread) as draft:
                started = time.monotonic()
                outcome = work(draft)
                describe(draft, step, outcome, time.monotonic() - started)
            # Scratch goes last: a crash just before the commit must still find it whole.
            remove_folder(Draft(artifact.path).scratch)
    return artifact


@contextmanager
def only_maker(artifact: Artifact, name: str) -> Iterator[None]:
    explain = partial(announce, name, "is being made by another process. This one waits for it.")
    with take_turn(locked(artifact.path.with_suffix(".lock")), explain, PATIENCE_SECONDS):
        yield


@contextmanager
def drafting(artifact: Artifact, spread: bool) -> Iterator[Draft]:
    """On a disk the draft is renamed. An object store cannot do that, so there the manifest's arrival commits."""
    if not is_remote(artifact.path):
        make_folder((draft := Draft(artifact.path.with_suffix(".draft"))).scratch)
        yield draft
        draft.path.rename(artifact.path)
    elif spread:
        yield Draft(artifact.path)
    else:
        with tempfile.TemporaryDirectory(prefix="herder-") as folder:
            make_folder((draft := Draft(Path(folder))).scratch)
            yield draft
            for name in [*read_json(draft.path / MANIFEST)["files"], MANIFEST]:
                copy_file(draft.path / name, artifact.path / name)


def describe(draft: Draft, step: Step, outcome: Outcome, seconds: float) -> None:
    sizes = file_sizes(draft.path)
    for name in list(sizes):
        if unfinished := name.rpartition("/")[2].startswith(".partial-"):
            (draft.path / name).unlink(missing_ok=True)
        if unfinished or name == MANIFEST or name.startswith(f"{draft.scratch.name}/"):
            del sizes[name]
    usage.bytes += sum(sizes.values())
    manifest = {
        "format": FORMAT,
        "stage": step.stage,
        "version": step.version,
        "key": step.key,
        "config": step.config,
        "inputs": step.inputs,
        "metrics": {},
        **outcome,
        "timing": {"finished": datetime.now(UTC).isoformat(timespec="seconds"), "seconds": round(seconds, 3)}
        | outcome.get("timing", {}),
        "files": sizes,
        "checksums": checksums_of(draft.path, list(sizes)),
    }
    write_json(draft.path / MANIFEST, manifest)
