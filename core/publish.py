"""Put results in the folder that a user names, without touching any file that is not herder's."""

from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from .artifacts import Artifact, holder_of
from .claims import names_for, note_output, places_of
from .errors import UserError
from .files.remote import stat_of
from .manifests import MANIFEST, damage_in, file_digest, refuse_newer
from .progress import announce
from .storage import (
    copy_file,
    file_sizes,
    is_remote,
    locator,
    locked,
    make_folder,
    read_json,
    remove_folder,
    write_json,
)

PRIVATE, ORIGIN, LOCK = ".herder", "workspace.json", "publish.lock"
LITTER = {".DS_Store", "Thumbs.db", "lost+found"}

Stamp = dict[str, Any]


def claim(out: Path) -> Path:
    """Check, before any work, that `out` is new, empty or herder's own. Return its private folder."""
    if out.is_file():
        raise UserError(f"{out} is a file. Name a new or empty folder.")
    names = [path.name for path in out.iterdir()] if out.is_dir() else []
    if PRIVATE not in names:
        check_folder(out, names)
    else:
        with locked(out / PRIVATE / LOCK):  # Another command may be publishing there.
            refuse_newer(out)
            check_folder(out, [path.name for path in out.iterdir()])
    return out / PRIVATE


def check_folder(out: Path, names: list[str]) -> None:
    ours = read_journal(out)
    results = {name.partition("/")[0] for name in ours}
    for path in (out / name for name in names):
        # Files that a user keeps beside earlier results are safe, since only the results' own names are written.
        if path.name not in {PRIVATE, *LITTER} and (not ours or path.name in results):
            check_ours(out, [path.name, *(f"{path.name}/{name}" for name in file_sizes(path))], ours)


def read_journal(out: Path) -> dict[str, list[Stamp]]:
    journal = out / PRIVATE / "published.json"
    return read_json(journal) if journal.exists() else {}


def stamp(path: Path, checksum: str | None) -> Stamp:
    """Of a remote file only the size is known before it is in place."""
    status = path.stat()
    if is_remote(path):
        return {"size": status.st_size}
    return {"size": status.st_size, "time": status.st_mtime_ns, "content": checksum or file_digest(path)}


def known_checksums(sources: dict[str, Path]) -> dict[str, str]:
    """From the manifests of their artifacts, so that a corpus is not read once more."""
    holders: set[Artifact] = set(filter(None, map(holder_of, {path.parent for path in sources.values()})))
    known = {own.path / name: value for own in holders for name, value in own.manifest.get("checksums", {}).items()}
    return {name: known[path] for name, path in sources.items() if path in known}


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
            if name in ours and not is_remote(path) and path.stat().st_nlink > 1:
                set_aside(out, name)
                continue
            cause = "has been changed since herder wrote it" if name in ours else "is not herder's"
            raise UserError(f"{out} holds {name}, which {cause}. Move it, or name a new or empty folder.")


def set_aside(out: Path, name: str) -> None:
    """A linked file is damaged along with its artifact. It may also have been edited, so it is not deleted."""
    aside = out / PRIVATE / "changed" / f"{datetime.now(UTC):%Y%m%d-%H%M%S.%f}" / name
    make_folder(aside.parent)
    (out / name).rename(aside)
    announce(name, f"is not as it was written, and is made again. The changed file is now {aside}")


def publish(out: Path, manifest: dict[str, Any], sources: dict[str, Path], workspace: Path | None = None) -> None:
    """Make `out` hold these files. The manifest goes first and comes back last, so it means "whole"."""
    private = claim(out)
    manifest = with_sizes(manifest, sources)
    with locked(private / LOCK):
        if workspace and workspace != private:
            write_json(private / ORIGIN, names_for(workspace, out))
        else:
            (private / ORIGIN).unlink(missing_ok=True)
        note_output(workspace or private, out)
        if not damage_in(out) and read_json(out / MANIFEST) == manifest:
            return
        checksums = known_checksums(sources)
        remove_folder(staged := private / "staged")
        write_json(staged / MANIFEST, manifest)
        # On a disk, files wait beside their places and are then renamed. An object store takes each whole anyway.
        if not is_remote(out):
            for name, source in sources.items():
                copy_file(source, staged / name)
            sources = {name: staged / name for name in sources}
        sources = sources | {MANIFEST: staged / MANIFEST}
        old, new = read_journal(out), {name: [stamp(source, checksums.get(name))] for name, source in sources.items()}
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
    """An output's files are not one artifact's, so it does without that one's checksums."""
    kept = {name: value for name, value in manifest.items() if name != "checksums"}
    return kept | {"files": {name: path.stat().st_size for name, path in files.items()}}


def remove_files(out: Path, names: list[str]) -> None:
    """And the folders that this leaves empty."""
    for name in names:
        (out / name).unlink(missing_ok=True)
    for folder in sorted({parent.as_posix() for name in names for parent in Path(name).parents[:-1]}, reverse=True):
        if not is_remote(out) and (out / folder).is_dir() and not any((out / folder).iterdir()):
            (out / folder).rmdir()


def origin_of(out: Path) -> Path:
    """The workspace from which `out` was published, though either or both may have moved."""
    if not (note := out / PRIVATE / ORIGIN).exists():
        return out / PRIVATE
    names = read_json(note)
    named = places_of(names if isinstance(names, list) else [names], out)
    # A copy of a workspace has its own results, while the workspace that they name may still be there.
    around = [root for root in named[1:] if root in out.parents]
    # An earlier herder noted only the absolute name, and kept results two folders down.
    return next((root for root in [*around, *named, out.parent.parent] if (root / "artifacts").is_dir()), named[0])
