"""A manifest lists a folder's files, and tells whether they are still as they were written."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import xxhash

from .errors import UserError
from .storage import file_sizes, is_remote, read_json

FORMAT = 1
MANIFEST = "manifest.json"
# Up to this size a folder is read at every check. In a larger one, only files written since the manifest are.
REREAD_BYTES = 1 << 24


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


def read_manifest(folder: Path) -> dict[str, Any]:
    manifest = read_json(folder / MANIFEST)
    if isinstance(manifest, dict) and isinstance(found := manifest.get("format"), int) and found > FORMAT:
        raise UserError(f"{folder} has format {found}, and this herder reads up to {FORMAT}. Upgrade herder to use it.")
    return manifest


def refuse_newer(folder: Path) -> None:
    """For a folder that a user names, which may be an output, a part of one, or another tool's."""
    for own in (folder, folder.parent):
        with suppress(OSError, ValueError, TypeError):
            if "stage" in read_json(own / MANIFEST) and (own == folder or folder.is_dir()):
                read_manifest(own)


def checksums_of(folder: Path, names: list[str]) -> dict[str, str]:
    """An object store guards its own contents, and what a link points to is another folder's."""
    own = [] if is_remote(folder) else [name for name in names if not (folder / name).is_symlink()]
    return {name: file_digest(folder / name) for name in own}


def damage_in(folder: Path, reread_bytes: int = REREAD_BYTES) -> str | None:
    """What is wrong with it, if anything is."""
    try:
        manifest = read_manifest(folder)
        sizes, checksums = dict(manifest["files"]), dict(manifest.get("checksums", {}))
    except (FileNotFoundError, NotADirectoryError):
        return f"{MANIFEST} is missing"
    except (ValueError, LookupError, TypeError):
        return f"{MANIFEST} cannot be read"
    stored = file_sizes(folder) if is_remote(folder) else {name: size_of(folder / name) for name in sizes}
    for name, size in sizes.items():
        if (found := stored.get(name)) != size:
            return f"{name} is missing" if found is None else f"{name} has {found:,} bytes, not {size:,}"
    if is_remote(folder) or not checksums:
        return None
    try:
        return changed_file(folder, checksums, sum(sizes.values()) <= reread_bytes)
    except FileNotFoundError as error:  # Another command has just begun to make it again.
        return f"{Path(error.filename).name} is missing"


def size_of(path: Path) -> int | None:
    try:
        return path.stat().st_size
    except (FileNotFoundError, NotADirectoryError):
        return None


def changed_file(folder: Path, checksums: dict[str, str], reread: bool) -> str | None:
    checked = (folder / MANIFEST).stat().st_mtime_ns
    times = {name: (folder / name).stat().st_mtime_ns for name in checksums}
    for name, checksum in checksums.items():
        if (reread or times[name] > checked) and file_digest(folder / name) != checksum:
            return f"{name} is not as it was written"
    if not reread and (latest := max(times.values())) > checked:
        with suppress(OSError):  # So that a copied workspace is read once, if it can be written to.
            os.utime(folder / MANIFEST, ns=(latest, latest))
    return None
