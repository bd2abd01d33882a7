"""Put results in the folder that a user names, without touching any file that is not herder's."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from .artifacts import MANIFEST, Artifact, file_digest
from .errors import UserError
from .files.remote import stat_of
from .storage import (
    copy_file,
    file_sizes,
    is_remote,
    locator,
    locked,
    make_folder,
    place,
    read_json,
    remove_folder,
    write_json,
)

PRIVATE, ORIGIN = ".herder", "workspace.json"
LITTER = {".DS_Store", "Thumbs.db", "lost+found"}

Stamp = dict[str, Any]


def claim(out: Path) -> Path:
    """Check, before any work, that `out` is new, empty or herder's own. Return its private folder."""
    if out.is_file():
        raise UserError(f"{out} is a file. Name a new or empty folder.")
    ours = read_journal(out)
    results = {name.partition("/")[0] for name in ours}
    for path in out.iterdir() if out.is_dir() else ():
        # Files that a user keeps beside earlier results are safe, since only the results' own names are written.
        if path.name not in {PRIVATE, *LITTER} and (not ours or path.name in results):
            check_ours(out, [path.name, *(f"{path.name}/{name}" for name in file_sizes(path))], ours)
    return out / PRIVATE


def read_journal(out: Path) -> dict[str, list[Stamp]]:
    journal = out / PRIVATE / "published.json"
    return read_json(journal) if journal.exists() else {}


def stamp(path: Path) -> Stamp:
    """Of a remote file only the size is known before it is in place."""
    size = {"size": path.stat().st_size}
    return size if is_remote(path) else size | {"time": path.stat().st_mtime_ns, "content": file_digest(path)}


def matches(path: Path, stamps: list[Stamp]) -> bool:
    """The content is read only if the time has changed, as it does when the folder is copied."""
    status = path.stat()
    stamps = [stamp for stamp in stamps if stamp["size"] == status.st_size]
    if is_remote(path):
        return any(stamp.get("version") in (None, version_of(path)) for stamp in stamps)
    return any(s.get("time") == status.st_mtime_ns or s.get("content") == file_digest(path) for s in stamps)


def version_of(path: Path) -> str:
    system, name = locator(path)
    return stat_of(system.info(name)).version


def check_ours(out: Path, names: Iterable[str], ours: dict[str, list[Stamp]]) -> None:
    for name in names:
        if (path := out / name).is_file() and path.name not in LITTER and not matches(path, ours.get(name, [])):
            cause = "has been changed since herder wrote it" if name in ours else "is not herder's"
            raise UserError(f"{out} holds {name}, which {cause}. Move it, or name a new or empty folder.")


def publish(out: Path, manifest: dict[str, Any], sources: dict[str, Path], workspace: Path | None = None) -> None:
    """Make `out` hold these files. The manifest goes first and comes back last, so it means "whole"."""
    private = claim(out)
    manifest = with_sizes(manifest, sources)
    with locked(private / "publish.lock"):
        if workspace and workspace != private:
            write_json(private / ORIGIN, str(workspace))
        else:
            (private / ORIGIN).unlink(missing_ok=True)
        if Artifact(out, "").done and read_json(out / MANIFEST) == manifest:
            return
        remove_folder(staged := private / "staged")
        write_json(staged / MANIFEST, manifest)
        # On a disk, files wait beside their places and are then renamed. An object store takes each whole anyway.
        if not is_remote(out):
            for name, source in sources.items():
                copy_file(source, staged / name)
            sources = {name: staged / name for name in sources}
        sources = sources | {MANIFEST: staged / MANIFEST}
        old, new = read_journal(out), {name: [stamp(source)] for name, source in sources.items()}
        check_ours(out, new, old)
        # Until the move is over, either version of a file is ours.
        write_json(private / "published.json", {name: old.get(name, []) + new.get(name, []) for name in old | new})
        remove_files(out, [MANIFEST, *old])
        for name, source in sources.items():
            if is_remote(out):
                copy_file(source, out / name)
                new[name][0]["version"] = version_of(out / name)
            else:
                make_folder((out / name).parent)
                source.replace(out / name)
        write_json(private / "published.json", new)
        remove_folder(staged)


def with_sizes(manifest: dict[str, Any], files: dict[str, Path]) -> dict[str, Any]:
    return manifest | {"files": {name: path.stat().st_size for name, path in files.items()}}


def remove_files(out: Path, names: list[str]) -> None:
    """And the folders that this leaves empty."""
    for name in names:
        (out / name).unlink(missing_ok=True)
    for folder in sorted({parent.as_posix() for name in names for parent in Path(name).parents[:-1]}, reverse=True):
        if not is_remote(out) and (out / folder).is_dir() and not any((out / folder).iterdir()):
            (out / folder).rmdir()


def origin_of(out: Path) -> Path:
    """The workspace from which `out` was published."""
    private = out / PRIVATE
    return place(read_json(private / ORIGIN)) if (private / ORIGIN).exists() else private
