"""Put results in the folder that a user names, without touching any file that is not herder's."""

import os
import shutil
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any

from filelock import FileLock

from .artifacts import MANIFEST, Artifact, file_digest, read_json, write_json
from .errors import UserError

PRIVATE = ".herder"
LITTER = {".DS_Store", "Thumbs.db", "lost+found"}
LINK_BYTES = 1 << 20

Stamp = dict[str, Any]


def claim(out: Path) -> Path:
    """Check, before any work, that `out` is new, empty or herder's own. Return its private folder."""
    if out.exists() and not out.is_dir():
        raise UserError(f"{out} is a file. Name a new or empty folder.")
    ours = read_journal(out)
    results = {name.partition("/")[0] for name in ours}
    for path in out.glob("*"):
        # Files that a user keeps beside earlier results are safe, since only the results' own names are written.
        if path.name not in {PRIVATE, *LITTER} and (not ours or path.name in results):
            check_ours(out, chain([path], path.rglob("*")), ours)
    return out / PRIVATE


def read_journal(out: Path) -> dict[str, list[Stamp]]:
    journal = out / PRIVATE / "published.json"
    return read_json(journal) if journal.exists() else {}


def stamp(path: Path) -> Stamp:
    return {"size": path.stat().st_size, "time": path.stat().st_mtime_ns, "content": file_digest(path)}


def matches(path: Path, stamps: list[Stamp]) -> bool:
    """The content is read only if the time has changed, as it does when the folder is copied."""
    status = path.stat()
    stamps = [stamp for stamp in stamps if stamp["size"] == status.st_size]
    return any(stamp["time"] == status.st_mtime_ns or stamp["content"] == file_digest(path) for stamp in stamps)


def check_ours(out: Path, paths: Iterable[Path], ours: dict[str, list[Stamp]]) -> None:
    for path in paths:
        name = path.relative_to(out).as_posix()
        if path.is_file() and path.name not in LITTER and not matches(path, ours.get(name, [])):
            cause = "has been changed since herder wrote it" if name in ours else "is not herder's"
            raise UserError(f"{out} holds {name}, which {cause}. Move it, or name a new or empty folder.")


def publish(out: Path, manifest: dict[str, Any], sources: dict[str, Path]) -> None:
    """Make `out` hold these files. The manifest goes first and comes back last, so it means "whole"."""
    private = claim(out)
    private.mkdir(parents=True, exist_ok=True)
    manifest = manifest | {"files": {name: path.stat().st_size for name, path in sources.items()}}
    with FileLock(private / "publish.lock"):
        if Artifact(out, "").done and read_json(out / MANIFEST) == manifest:
            return
        staged = private / "staged"
        shutil.rmtree(staged, ignore_errors=True)
        for name, source in sources.items():
            link_or_copy(source, staged / name)
        write_json(staged / MANIFEST, manifest)
        old, new = read_journal(out), {name: [stamp(staged / name)] for name in [*sources, MANIFEST]}
        check_ours(out, (out / name for name in new), old)
        # Until the move is over, either version of a file is ours.
        write_json(private / "published.json", {name: old.get(name, []) + new.get(name, []) for name in old | new})
        for name in [MANIFEST, *old]:
            (out / name).unlink(missing_ok=True)
        for folder in sorted({out / parent for name in old for parent in Path(name).parents[:-1]}, reverse=True):
            if folder.is_dir() and not any(folder.iterdir()):
                folder.rmdir()
        for name in new:
            (out / name).parent.mkdir(parents=True, exist_ok=True)
            (staged / name).replace(out / name)
        write_json(private / "published.json", new)
        shutil.rmtree(staged)


def link_or_copy(source: Path, target: Path) -> None:
    """Large files are linked, to save space. Small ones are those that people edit, and the cache must not change."""
    target.parent.mkdir(parents=True, exist_ok=True)
    target.unlink(missing_ok=True)
    if source.stat().st_size >= LINK_BYTES:
        try:
            return os.link(source, target)
        except OSError:  # Another disk, or one without links.
            pass
    shutil.copy2(source, target)
