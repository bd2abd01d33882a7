"""Put results in the folder that a user names, without touching any file that is not herder's."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from filelock import FileLock

from .artifacts import MANIFEST, read_json, write_json
from .errors import UserError

PRIVATE = ".herder"
LITTER = {".DS_Store", "Thumbs.db", "lost+found"}
LINK_BYTES = 1 << 20


def claim(out: Path) -> Path:
    """Check, before any work, that `out` is new, empty or herder's own. Return its private folder."""
    if out.exists() and not out.is_dir():
        raise UserError(f"{out} is a file. Name a new or empty folder.")
    if out.exists():
        ours = read_journal(out)
        found = (path for path in out.iterdir() if path.name not in {PRIVATE, *LITTER})
        for path in found:
            # Files that a user keeps beside the results are safe, since only the results' own names are written.
            results = {name.partition("/")[0] for name in ours}
            if not ours or path.name in results:
                check_ours(out, [path] if path.is_file() else [path, *path.rglob("*")], ours)
    return out / PRIVATE


def read_journal(out: Path) -> dict[str, list[list[int]]]:
    journal = out / PRIVATE / "published.json"
    return read_json(journal) if journal.exists() else {}


def stamp(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_size, int(status.st_mtime)]


def check_ours(out: Path, paths: Iterable[Path], ours: dict[str, list[list[int]]]) -> None:
    for path in paths:
        name = path.relative_to(out).as_posix()
        if path.is_file() and path.name not in LITTER and stamp(path) not in ours.get(name, []):
            cause = "has been changed since herder wrote it" if name in ours else "is not herder's"
            raise UserError(f"{out} holds {name}, which {cause}. Move it, or name a new or empty folder.")


def publish(out: Path, manifest: dict[str, Any], sources: dict[str, Path]) -> None:
    """Make `out` hold these files. The manifest goes first and comes back last, so it means "whole"."""
    private = claim(out)
    private.mkdir(parents=True, exist_ok=True)
    with FileLock(private / "publish.lock"):
        staged = private / "staged"
        shutil.rmtree(staged, ignore_errors=True)
        for name, source in sources.items():
            link_or_copy(source, staged / name)
        write_json(staged / MANIFEST, manifest | {"files": {name: p.stat().st_size for name, p in sources.items()}})
        old, new = read_journal(out), {name: [stamp(staged / name)] for name in [*sources, MANIFEST]}
        check_ours(out, (out / name for name in new), old)
        # Until the move is over, either version of a file is ours.
        write_json(private / "published.json", {name: old.get(name, []) + new.get(name, []) for name in old | new})
        for name in [MANIFEST, *old]:
            (out / name).unlink(missing_ok=True)
        for folder in sorted({parent for name in old for parent in (out / name).parents if out in parent.parents})[
            ::-1
        ]:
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
