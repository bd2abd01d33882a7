"""Folders that herder writes to: on a disk, or in an object store such as S3."""

import hashlib
import json
import os
import secrets
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import AcquireReturnProxy, FileLock, Timeout

from .errors import UserError

LINK_BYTES = 1 << 20
REMOTE_READERS = 16

reached: set[tuple[Any, str]] = set()


class Written(threading.local):
    sizes: dict[str, int] | None = None


written = Written()


@contextmanager
def noting_writes() -> Iterator[dict[str, int]]:
    """The size of each file that this thread writes `atomically` meanwhile."""
    written.sizes = sizes = dict[str, int]()
    try:
        yield sizes
    finally:
        written.sizes = None


def place(name: Path | str) -> Path:
    """An absolute path. For a URL it is a `UPath`, which has `Path`'s methods but is of no use to `open` or `os`."""
    if "://" not in str(name):
        return Path(name).absolute()
    from upath import UPath

    try:
        # Other processes write here too, so no listing can be trusted twice.
        path: Any = UPath(str(name).rstrip("/"), use_listings_cache=False)
        system = path.fs
    except (ImportError, ValueError) as error:
        raise UserError(f"{name} cannot be used: {error}. For S3, run `pip install '.[s3]'`.") from None
    if path.protocol == "file":
        return Path(path.path)
    if (system.protocol, path.drive) not in reached:
        with refusals(path), suppress(FileNotFoundError):
            system.ls(path.path)
        reached.add((system.protocol, path.drive))
    return path


@contextmanager
def refusals(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Each of fsspec's back ends has errors of its own.
        raise UserError(f"{path} cannot be used. {type(error).__name__}: {' '.join(str(error).split())}") from None


def is_remote(path: Path) -> bool:
    return not isinstance(path, Path)


def locator(path: Any) -> tuple[Any, str]:
    """A remote path's file system, and its name there."""
    return path.fs, path.path


def user_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "herder")


def local_side(path: Path) -> Path:
    """The path itself if it is local, and otherwise its counterpart in the user's cache."""
    if not is_remote(path):
        return path
    return user_cache() / hashlib.sha256(str(path).encode()).hexdigest()[:24] / path.name


def make_folder(path: Path) -> None:
    """An object store has no folders, and asking for one would make a bucket."""
    if not is_remote(path):
        path.mkdir(parents=True, exist_ok=True)


def locked(path: Path) -> FileLock:
    """The operating system frees this lock when its holder dies. For a remote path, it holds on this machine only."""
    make_folder(local_side(path).parent)
    return FileLock(local_side(path))


def take_turn(lock: FileLock, on_waiting: Callable[[], None], patience: float = 0) -> AcquireReturnProxy:
    """`on_waiting` is called if the lock is not free within so many seconds."""
    try:
        return lock.acquire(timeout=patience)
    except Timeout:
        on_waiting()
        return lock.acquire()


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Give a local name to write to, which becomes `path` only once it is whole."""
    with (uploading if is_remote(path) else renaming)(path) as partial:
        yield partial
        if written.sizes is not None:
            written.sizes[str(path)] = partial.stat().st_size


@contextmanager
def uploading(path: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="herder-") as folder:
        yield Path(folder, path.name)
        copy_file(Path(folder, path.name), path)


@contextmanager
def renaming(path: Path) -> Iterator[Path]:
    make_folder(path.parent)
    partial = path.with_name(f".partial-{secrets.token_hex(6)}-{path.name}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def file_sizes(folder: Path) -> dict[str, int]:
    """Every file under a folder, by its name from there."""
    if is_remote(folder):
        system, root = locator(folder)
        found = system.find(root, detail=True).items()
        return {name[len(root) + 1 :]: info["size"] for name, info in sorted(found) if name[len(root) + 1 :]}
    return {p.relative_to(folder).as_posix(): p.stat().st_size for p in sorted(folder.rglob("*")) if p.is_file()}


def file_names(folder: Path) -> list[str]:
    """What lies directly in a folder, apart from hidden and unfinished files."""
    try:
        return sorted(path.name for path in folder.iterdir() if not path.name.startswith("."))
    except (FileNotFoundError, NotADirectoryError):
        return []


def remove_folder(folder: Path) -> None:
    if is_remote(folder):
        system, root = locator(folder)
        with suppress(FileNotFoundError):
            system.rm(root, recursive=True)
    else:
        shutil.rmtree(folder, ignore_errors=True)


def copy_file(source: Path, target: Path) -> None:
    """Large files are linked, to save space. Small ones are those that people edit, and the cache must not change."""
    make_folder(target.parent)
    if is_remote(target):
        system, name = locator(target)
        if not is_remote(source):
            with refusals(target):
                system.put_file(str(source), name)
        elif locator(source)[0] == system:
            system.cp_file(locator(source)[1], name)
        else:
            with atomically(target) as partial:
                copy_file(source, partial)
        return
    with atomically(target) as partial:
        if is_remote(source):
            system, name = locator(source)
            return system.get_file(name, str(partial))
        if source.stat().st_size >= LINK_BYTES:
            with suppress(OSError):  # Another disk, or one without links.
                return os.link(source, partial)
        shutil.copy2(source, partial)


def copy_tree(source: Path, target: Path) -> None:
    """A file, or all that is in a folder."""
    if source.is_file():
        return copy_file(source, target)
    for name in file_sizes(source):
        copy_file(source / name, target / name)


def local_copy(name: Path | str) -> Path:
    """A file or folder of an artifact, where a library can open it. It never changes, so it is fetched once."""
    if is_remote(path := place(name)):
        local = local_side(path)
        with locked(local.with_name(".lock")):
            if not local.exists():
                remove_folder(partial := local.with_name(".partial"))
                copy_tree(path, partial)
                partial.rename(local)
    return local_side(path)


def read_each[Value](read: Callable[[Path], Value], paths: Sequence[Path]) -> list[Value]:
    """An object store is slow to answer, but answers many at once."""
    if len(paths) < 2 or not is_remote(paths[0]):
        return list(map(read, paths))
    with ThreadPoolExecutor(REMOTE_READERS) as pool:
        return list(pool.map(read, paths))


def write_json(path: Path, value: Any) -> None:
    with atomically(path) as partial:
        partial.write_text(json.dumps(value, indent=1) + "\n", encoding="utf-8")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())
