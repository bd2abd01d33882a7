"""Measure a workspace's garbage, and delete it."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...core.claims import FOLDER, gate
from ...core.manifests import MANIFEST
from ...core.secrecy import scrub
from ...core.storage import file_sizes, is_remote, local_side, remove_folder
from .inventory import Entry, is_linked, take_inventory
from .marking import TEXT, find_garbage, unrecorded
from .users import Users, keys_of


def survey(root: Path) -> dict[str, Any]:
    """What `collect` would delete. It changes nothing."""
    # In this order, whatever a running command has made is claimed by the time that claims are read.
    entries, users = take_inventory(root), Users.of(root)
    return describe(root, find_garbage(entries, users), entries, users) | {"deleted": False}


def collect(root: Path, shown: dict[str, Any]) -> dict[str, Any]:
    """Delete what a survey has `shown`, but for what has found a use since. Commands wait before their next step."""
    agreed = {(own["stage"], own["key"]) for own in shown["garbage"]}
    with gate(root):
        entries, users = take_inventory(root), Users.of(root)
        garbage = [entry for entry in find_garbage(entries, users) if (entry.stage, entry.key) in agreed]
        result = describe(root, garbage, entries, users)
        for entry in garbage:
            delete(entry)
        forget(users, {entry.key for entry in entries} - {entry.key for entry in garbage})
    return result | {"deleted": True}


def describe(root: Path, garbage: list[Entry], entries: list[Entry], users: Users) -> dict[str, Any]:
    links = Counter[tuple[int, int]]()
    sizes = {entry: freed(entry, links) for entry in garbage}
    listed = [{"stage": own.stage, "key": own.key, "made": own.made, "bytes": size} for own, size in sizes.items()]
    doubtful = {*unrecorded(entries, users), *(entry for entry in entries if entry.stage == TEXT)}
    notices = list(users.notices)
    if earlier := sum(bool(entry.made) and not entry.claimable for entry in doubtful):
        notices.append(f"{earlier:,} artifact(s) are always kept: an earlier herder made them, and noted no use.")
    if linked := sum(map(is_linked, entries)):
        notices.append(f"{linked:,} artifact(s) are kept because they lie behind a symbolic link.")
    return {
        "workspace": scrub(str(root)),
        "garbage": listed,
        "bytes": sum(sizes.values()),
        "kept": len(entries) - len(garbage),
        "notices": notices,
    }


def local_folders(entry: Entry) -> list[Path]:
    """Of a remote artifact, this machine may have fetched the whole or a part."""
    if not is_remote(entry.path):
        return [entry.path, entry.path.with_suffix(".draft")]
    parts = {name.partition("/")[0] for name in file_sizes(entry.path)}
    return [local_side(path).parent for path in (entry.path, *(entry.path / part for part in parts))]


def statuses(folder: Path) -> Iterator[os.stat_result]:
    """Of symbolic links themselves, and never of what they point to."""
    return (Path(parent, name).lstat() for parent, _, names in os.walk(folder) for name in names)


def freed(entry: Entry, links: Counter[tuple[int, int]]) -> int:
    """A file's bytes come back only with its last name, and an output may have one. `links` counts those seen."""
    total = sum(file_sizes(entry.path).values()) if is_remote(entry.path) else 0
    for status in (own for folder in local_folders(entry) for own in statuses(folder)):
        links[file := (status.st_dev, status.st_ino)] += 1
        total += status.st_size * (links[file] == status.st_nlink)
    return total


def delete(entry: Entry) -> None:
    """The manifest goes last, so that what an interrupted gc leaves is known for what it is by the next."""
    for folder in local_folders(entry):
        if folder != entry.path:
            remove_folder(folder)
    for path in list(entry.path.iterdir()) if entry.path.is_dir() else ():
        if path.is_dir() and not path.is_symlink():
            remove_folder(path)
        elif path.name != MANIFEST:
            path.unlink()
    remove_folder(entry.path)
    local_side(entry.path.with_suffix(".lock")).unlink(missing_ok=True)


def forget(users: Users, left: set[str]) -> None:
    """A claim is kept while it is the last word on its job, or the only one to name an artifact."""
    named_only_by_them = left - keys_of([own for own in users.current if not own.get("borrowed")])
    for claim in users.superseded:
        last_word = claim["latest"] and claim["state"] != "published"
        if not last_word and not keys_of([claim]) & named_only_by_them:
            for root in {users.root, local_side(users.root)}:
                for ending in ("json", "lock"):
                    (root / FOLDER / f"{claim['id']}.{ending}").unlink(missing_ok=True)
