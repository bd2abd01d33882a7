"""From what a user names as input to files that can be told apart, cached by and opened."""

import glob
import io
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

import xxhash

from .dataset_folders import data_paths, pin_hub_dataset
from .errors import UserError
from .formats import Form, ending_of, form_of
from .remote import ResumingStream, Stat, is_http, path_of, redact, retry, stat_of, stat_url
from .unpacking import Unpacked

HASHED_BYTES = 1 << 24
MAX_LISTING_BYTES = 1 << 26
FEW_FILES = 256
COMMON_CRAWL = "https://data.commoncrawl.org/"


@dataclass(frozen=True)
class File:
    path: str
    """A local path or a URL. It may hold credentials: show `name` instead."""
    name: str
    """Relative to the folder that was given, and unique among the files that were found together."""
    size: int | None
    """None where a server does not tell it, and in a long listing."""
    fingerprint: str
    version: str = ""
    """A remote file's ETag or the like, which must not change while it is read."""
    seekable: bool = True
    named: bool = True
    """Whether the user chose the file or its type, so that it is an error if it cannot be used."""

    @property
    def form(self) -> Form:
        return form_of(self.name)


def digest(*parts: object) -> str:
    return xxhash.xxh3_128_hexdigest(repr(parts).encode())


def find_files(patterns: Sequence[str]) -> list[File]:
    """The files of each pattern in turn, sorted by name, each once."""
    files: dict[str, File] = {}
    for pattern in patterns:
        if not (found := list(_find_remote(pattern) if "://" in pattern else _find_local(pattern))):
            raise UserError(f"{redact(pattern)} matches no file.")
        for match in found:
            for file in _listed(match) if ending_of(match.name) == "paths" else [match]:
                files.setdefault(file.path if "://" in file.path else os.path.realpath(file.path), file)
    return _named_apart(list(files.values()))


def open_file(file: File) -> IO[bytes]:
    """The file's bytes as they are stored, in a stream that can seek."""
    if "://" in file.path:
        return io.BufferedReader(ResumingStream(file.path, file.size, file.version), 1 << 16)
    return _open_local(file.path)


def _open_local(path: str) -> IO[bytes]:
    try:
        return open(path, "rb")
    except OSError as error:
        raise UserError(f"{path} could not be read: {error.strerror}.") from None


def _local_file(path: str, name: str, named: bool) -> File:
    with _open_local(path) as stream:
        stat = os.fstat(stream.fileno())
        small = stat.st_size <= HASHED_BYTES
        content = xxhash.xxh3_128_hexdigest(stream.read(stat.st_size if small else 1 << 16))
    # A name that is not Unicode could be stored nowhere.
    name = name.encode(errors="backslashreplace").decode()
    fingerprint = digest(ending_of(name), form_of(name).compression, stat.st_size, content, small or stat.st_mtime_ns)
    return File(path, name, stat.st_size, fingerprint, named=named)


def _remote_file(url: str, name: str, stat: Stat, named: bool = True) -> File:
    fingerprint = digest(name.rpartition("/")[2], stat.size, stat.version)
    return File(url, name, stat.size, fingerprint, stat.version, stat.seekable, named)


def _fixed_part(pattern: str) -> str:
    """The folder above a glob's first wildcard."""
    while glob.has_magic(pattern):
        pattern = pattern.rpartition("/")[0]
    return pattern


def _is_hidden(path: str) -> bool:
    return any(part.startswith(".") or part in ("__MACOSX", "__pycache__") for part in path.split("/"))


def _walk(folder: str) -> Iterator[str]:
    seen = set()

    def refuse(error: OSError) -> None:
        raise UserError(f"{error.filename} could not be read: {error.strerror}.")

    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        seen.add(os.path.realpath(parent))
        unseen = (name for name in folders if os.path.realpath(os.path.join(parent, name)) not in seen)
        folders[:] = sorted(name for name in unseen if not _is_hidden(name))
        prefix = "".join(f"{part}/" for part in Path(parent).relative_to(folder).parts)
        yield from (prefix + name for name in names if name[0] != "." and os.path.isfile(os.path.join(parent, name)))


def _find_local(pattern: str) -> Iterator[File]:
    if os.path.isdir(pattern):
        for name in data_paths(set(_walk(pattern)), lambda name: Path(pattern, name).read_bytes()):
            yield _local_file(os.path.join(pattern, name), name, named=False)
    elif os.path.isfile(pattern):
        yield _local_file(pattern, os.path.basename(pattern), named=True)
    elif os.path.exists(pattern):
        raise UserError(f"{pattern} is a pipe or a device, which can be read only once. Save it as a file.")
    else:
        # The folder that a recipe stands in may have brackets in its own name.
        root = next((parent for parent in Path(pattern).parents if os.path.isdir(parent)), Path())
        matches = glob.glob(str(Path(pattern).relative_to(root)), root_dir=root, recursive=True)
        for name in sorted(Path(match).as_posix() for match in matches):
            if (root / name).is_file():
                yield _local_file(str(root / name), name, named=not pattern.endswith("*"))
            elif (root / name).is_dir() and not pattern.endswith("**"):
                yield from (replace(file, name=f"{name}/{file.name}") for file in _find_local(str(root / name)))


def _find_remote(url: str) -> list[File]:
    if url.startswith("file://"):
        import fsspec

        return list(_find_local(fsspec.url_to_fs(url)[1]))
    if url.startswith("hf://datasets/"):
        commit, urls = retry(url, lambda: pin_hub_dataset(url))
        found = [file for pinned in urls for file in retry(url, lambda: _list_urls(pinned))]  # noqa: B023
        return [replace(file, fingerprint=digest(commit, file.path.partition(commit)[2])) for file in found]
    return retry(url, lambda: _list_urls(url))


def _list_urls(url: str) -> list[File]:
    if is_http(url) and "*" not in path_of(url) and not url.endswith("/"):
        return [_remote_file(url, path_of(url).rpartition("/")[2], stat_url(url))]
    import fsspec

    filesystem, path = fsspec.url_to_fs(url)
    # File systems are shared within a process, and one that serves a schedule must see new files.
    filesystem.invalidate_cache()
    root = _fixed_part(path).rstrip("/")
    if is_glob := glob.has_magic(path):
        infos = filesystem.glob(path, detail=True)
    elif not is_http(url) and filesystem.isfile(path):
        return [_remote_file(url, path.rpartition("/")[2], stat_of(filesystem.info(path)))]
    else:
        infos = filesystem.find(path, detail=True)
    paths = {path.removeprefix(root).lstrip("/"): path for path, info in infos.items() if info["type"] == "file"}
    visible = {name for name in paths if name and not _is_hidden(name) and not name.endswith("/")}
    # The URL's own beginning and end are kept, since they may hold a host, credentials or an outer archive.
    inner, chain, outer = url.partition("::")
    base = _fixed_part(inner).rstrip("/") if "/" in inner.partition("://")[2] else inner.partition("://")[0] + ":/"
    base = base if is_glob else inner.removesuffix("/")
    files = []
    for name in sorted(visible) if is_glob else data_paths(visible, lambda name: filesystem.cat_file(paths[name])):
        member = f"{base}/{name}{chain}{outer}"
        stat = stat_url(member) if is_http(url) else stat_of(infos[paths[name]])
        files.append(_remote_file(member, name, stat, named=is_glob and not inner.endswith("*")))
    return files


def _listed(listing: File) -> list[File]:
    """The files in one of Common Crawl's `warc.paths.gz`, whose paths start at the root of the bucket."""
    with open_file(listing) as raw:
        stream = Unpacked(raw, listing.form.compression)
        text = stream.read(MAX_LISTING_BYTES).decode("utf-8-sig", "replace")
        if problem := "the listing is too large" if stream.fill(1) else stream.resume():
            raise UserError(f"{listing.name}, {stream.place}: {problem}.")
    if not (entries := [line.strip() for line in text.splitlines() if line.strip()]):
        raise UserError(f"{listing.name} lists no file.")
    location = listing.path.replace(os.sep, "/")
    root, in_crawl, _ = location.partition("/crawl-data/")
    root = f"{root if in_crawl else location.rpartition('/')[0]}/"
    if "://" not in root and entries[0].startswith("crawl-data/") and not os.path.exists(root + "crawl-data"):
        root = COMMON_CRAWL

    def look_up(entry: str) -> File:
        path = entry if "://" in entry or os.path.isabs(entry) else root + entry
        if "://" not in path:
            return _local_file(path, os.path.basename(path), named=True)
        name = path_of(path).rpartition("/")[2]
        if not entry.startswith("crawl-data/"):
            return _remote_file(path, name, retry(path, lambda: stat_url(path)))
        # A crawl's files never change, and a whole crawl has too many to ask about, and enough not to split them.
        stat = retry(path, lambda: stat_url(path)) if len(entries) <= FEW_FILES else Stat(None, "")
        return replace(_remote_file(path, name, stat), fingerprint=digest(entry))

    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(look_up, entries))


def _named_apart(files: list[File]) -> list[File]:
    """Put folders before the names that several files share, since ids are made from names."""
    while shared := {name for name, count in Counter(file.name for file in files).items() if count > 1}:
        for index, file in enumerate(files):
            if file.name in shared:
                parts = path_of(file.path).split("/") if "://" in file.path else Path(file.path).parts[1:]
                depth = file.name.count("/") + 2
                files[index] = replace(file, name=f"{parts[-depth] if depth <= len(parts) else index}/{file.name}")
    return files
