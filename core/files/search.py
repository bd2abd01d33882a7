"""The files that one path, folder, glob or URL stands for."""

import glob
import os
import posixpath
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ..errors import UserError
from ..manifests import refuse_newer
from .access import File, fingerprint_of, local_file, remote_file
from .dataset_folders import data_paths, pin_hub_dataset
from .remote import is_http, path_of, retry, stat_of, stat_url


def search(pattern: str) -> list[File]:
    if pattern.startswith("file://"):
        import fsspec

        pattern = fsspec.url_to_fs(pattern)[1]
    if "://" not in pattern:
        return list(_search_local(pattern))
    return retry(pattern, lambda: (_search_hub if pattern.startswith("hf://datasets/") else _search_remote)(pattern))


def _is_hidden(path: str) -> bool:
    """While a workbook is open, Excel keeps `~$NAME` beside it."""
    return any(part.startswith((".", "~$")) or part in ("__MACOSX", "__pycache__") for part in path.split("/"))


def _walk(folder: str) -> Iterator[str]:
    seen = set()

    def refuse(error: OSError) -> None:
        raise UserError(f"{error.filename} could not be read: {error.strerror}.")

    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        seen.add(os.path.realpath(parent))
        unseen = (name for name in folders if os.path.realpath(os.path.join(parent, name)) not in seen)
        folders[:] = sorted(name for name in unseen if not _is_hidden(name))
        prefix = "".join(f"{part}/" for part in Path(parent).relative_to(folder).parts)
        visible = (name for name in names if not _is_hidden(name))
        yield from (prefix + name for name in visible if os.path.isfile(os.path.join(parent, name)))


def _search_local(pattern: str) -> Iterator[File]:
    if os.path.isdir(pattern):
        refuse_newer(Path(pattern))
        for name in data_paths(set(_walk(pattern)), lambda name: Path(pattern, name).read_bytes()):
            yield local_file(os.path.join(pattern, name), name, named=False)
    elif os.path.isfile(pattern):
        yield local_file(pattern, os.path.basename(pattern))
    elif os.path.exists(pattern):
        raise UserError(f"{pattern} is a pipe or a device, which can be read only once. Save it as a file.")
    else:
        # The folder that a recipe stands in may have brackets in its own name.
        root = next((parent for parent in Path(pattern).parents if os.path.isdir(parent)), Path())
        matches = glob.glob(str(Path(pattern).relative_to(root)), root_dir=root, recursive=True)
        for name in sorted(Path(match).as_posix() for match in matches if not Path(match).name.startswith("~$")):
            if (root / name).is_file():
                yield local_file(str(root / name), name, named=not pattern.endswith("*"))
            elif (root / name).is_dir() and not pattern.endswith("**"):
                yield from (replace(file, name=f"{name}/{file.name}") for file in _search_local(str(root / name)))


def _search_hub(url: str) -> list[File]:
    commit, urls = pin_hub_dataset(url)
    if len(urls) == 1:
        files = _search_remote(urls[0])
    else:
        # One listing, since a data set may have thousands of files.
        wanted, folder = set(urls), posixpath.commonprefix(urls).rpartition("/")[0]
        files = [replace(file, named=True) for file in _search_remote(f"{folder}/**") if file.path in wanted]
    return [replace(f, fingerprint=fingerprint_of(f.name, commit, f.path.partition(commit)[2])) for f in files]


def _search_remote(url: str) -> list[File]:
    if is_http(url) and "*" not in path_of(url) and not url.endswith("/"):
        return [remote_file(url, path_of(url).rpartition("/")[2], stat_url(url))]
    import fsspec

    filesystem, path = fsspec.url_to_fs(url)
    # File systems are shared within a process, and one that serves a schedule must see new files.
    filesystem.invalidate_cache()
    is_glob = glob.has_magic(path)
    if not is_glob and not is_http(url) and filesystem.isfile(path):
        return [remote_file(url, path.rpartition("/")[2], stat_of(filesystem.info(path)))]
    infos = filesystem.glob(path, detail=True) if is_glob else filesystem.find(path, detail=True)
    root = path.rstrip("/")
    while glob.has_magic(root):
        root = root.rpartition("/")[0]
    paths = {path.removeprefix(root).lstrip("/"): path for path, info in infos.items() if info["type"] == "file"}
    visible = {name for name in paths if name and not _is_hidden(name) and not name.endswith("/")}
    files = []
    for name in sorted(visible) if is_glob else data_paths(visible, lambda name: filesystem.cat_file(paths[name])):
        member = _member_url(url, name)
        stat = stat_url(member) if is_http(url) else stat_of(infos[paths[name]])
        files.append(remote_file(member, name, stat, named=is_glob and not path.endswith("*")))
    return files


def _member_url(url: str, name: str) -> str:
    """A file under a folder or glob, keeping the host, credentials and outer archive that the URL may hold."""
    protocol, _, rest = url.partition("://")
    path, chain, outer = rest.partition("::")
    while glob.has_magic(path):
        path = path.rpartition("/")[0]
    return f"{protocol}://{posixpath.join(path, name)}{chain}{outer}"
