"""A folder of a corpus's versions, `v0001` and so on, with `latest` pointing to the newest."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...core.artifacts import MANIFEST, Artifact
from ...core.errors import UserError
from ...core.storage import atomically, file_names, is_remote

LATEST = "latest"
VERSION = re.compile(r"v(\d{4,})")


@dataclass(frozen=True)
class Version:
    path: Path
    manifest: dict[str, Any]

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def about(self) -> dict[str, Any]:
        """What it was built from, how it differs from the one before, and the checks that it passed."""
        return self.manifest["version"]


@dataclass(frozen=True)
class Shelf:
    folder: Path

    def read(self, name: str) -> Version:
        manifest = Artifact(self.folder / name, name).manifest if self.holds(name) else {}
        if "version" not in manifest or manifest.get("stage") != "recipe":
            raise UserError(
                f"{self.folder / name} is not a whole version of a corpus. Put it back, "
                f"or remove {self.folder / LATEST} to publish afresh."
            )
        return Version(self.folder / name, manifest)

    def holds(self, name: str) -> bool:
        return (self.folder / name / MANIFEST).exists()

    def latest(self) -> Version | None:
        pointer = self.folder / LATEST
        if is_remote(pointer):
            return self.read(pointer.read_text().strip()) if pointer.exists() else None
        if pointer.is_symlink():
            return self.read(pointer.readlink().name)
        if pointer.exists():
            raise UserError(f"{pointer} should be a link to a version. Move it, or publish to another folder.")
        return None

    def newest_number(self) -> int:
        """Of the whole versions. It is past `latest` if a run was killed just before it moved that."""
        numbers = [int(found[1]) for name in file_names(self.folder) if (found := VERSION.fullmatch(name))]
        return next((number for number in sorted(numbers, reverse=True) if self.holds(name_of(number))), 0)

    def make_latest(self, name: str) -> None:
        """One step, so a reader finds the old version or the new. An object store has no links."""
        with atomically(self.folder / LATEST) as partial:
            if is_remote(self.folder):
                partial.write_text(f"{name}\n")
            else:
                partial.symlink_to(name, target_is_directory=True)


def name_of(number: int) -> str:
    return f"v{number:04}"
