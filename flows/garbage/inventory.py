"""A workspace's artifacts and drafts, with what each was made from."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...core.artifacts import KEY
from ...core.manifests import read_manifest
from ...core.storage import file_names, is_remote, local_side, read_each

MENTION = re.compile(rf"\b{KEY.pattern}\b")


@dataclass(frozen=True)
class Entry:
    path: Path
    """Of the artifact, though there may be only its draft."""
    made: str | None = None
    """None if it has no manifest that can be read."""
    inputs: frozenset[str] = frozenset()
    sizes: frozenset[int] = frozenset()
    per_split: bool = False
    claimable: bool = False
    """Whether the herder that made it kept claims. An earlier one's outputs may be anywhere."""
    labelled_by: str = ""
    bytes: int = 0
    seconds: float = 0

    @property
    def key(self) -> str:
        return self.path.name

    @property
    def stage(self) -> str:
        return self.path.parent.name


def keys_in(value: Any) -> frozenset[str]:
    """And the fingerprints of files, which look the same and name no artifact."""
    return frozenset(MENTION.findall(json.dumps(value)))


def entry_at(path: Path) -> Entry:
    with suppress(FileNotFoundError, NotADirectoryError, ValueError, LookupError, TypeError):
        manifest = read_manifest(path)
        return Entry(
            path,
            manifest["timing"]["finished"],
            keys_in(manifest["inputs"]),
            frozenset(manifest["files"].values()),
            per_split="text" in manifest["inputs"],
            claimable="checksums" in manifest,
            labelled_by=manifest["metrics"].get("labelled_by", ""),
            bytes=sum(manifest["files"].values()),
            seconds=manifest["timing"]["seconds"],
        )
    return Entry(path)


def take_inventory(root: Path) -> list[Entry]:
    entries = []
    for folder in dict.fromkeys([root / "artifacts", local_side(root) / "artifacts"]):
        for stage in (folder / name for name in file_names(folder)):
            names = dict.fromkeys(name.removesuffix(".draft") for name in file_names(stage))
            entries += read_each(entry_at, [stage / name for name in names if KEY.fullmatch(name)])
    return entries


def take_stock(root: Path) -> dict[str, dict[str, Any]]:
    """For each stage, how many artifacts there are, and what they took."""
    stock: dict[str, dict[str, Any]] = {}
    for entry in sorted(take_inventory(root), key=lambda entry: entry.stage):
        sums = stock.setdefault(entry.stage, {"done": 0, "unfinished": 0, "bytes": 0, "seconds": 0.0})
        sums["done" if entry.made else "unfinished"] += 1
        sums["bytes"] += entry.bytes
        sums["seconds"] += entry.seconds
    return stock


def is_linked(entry: Entry) -> bool:
    """What lies behind a symbolic link may be another workspace's too."""
    folders = (entry.path, entry.path.with_suffix(".draft"), *entry.path.parents[:2])
    return not is_remote(entry.path) and any(folder.is_symlink() for folder in folders)
