"""The runs, commands and outputs that still have a use for a workspace's artifacts."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...core.claims import FOLDER, places_of, read_claims
from ...core.errors import UserError
from ...core.manifests import read_manifest
from ...core.publish import PRIVATE
from ...core.storage import file_names, is_remote, local_side
from ..history import read_runs
from .inventory import keys_in

SHELVES = ("results", "published")
ENDS = ("completed", "published")
Record = dict[str, Any]
"""A run's or a claim's."""


def keys_of(records: list[Record]) -> set[str]:
    return {step["key"] for record in records for step in record.get("steps", ())}


@dataclass
class Users:
    root: Path
    current: list[Record] = field(default_factory=list)
    superseded: list[Record] = field(default_factory=list)
    outputs: set[Path] = field(default_factory=set)
    notices: dict[str, None] = field(default_factory=dict)

    @classmethod
    def of(cls, root: Path) -> "Users":
        users = cls(root, outputs=set(own_outputs(root)))
        jobs = defaultdict[object, list[Record]](list)
        for run in read_runs(local_side(root)):
            jobs["run", run["recipe"]].append(run)
        for claim in read_claims(root):
            jobs[job_of(claim)].append(claim)
        for records in jobs.values():
            users.sort(records)
        return users

    def sort(self, records: list[Record]) -> None:
        """Of one job, oldest first. Its latest whole run supersedes those before it."""
        whole = [number for number, own in enumerate(records) if own["state"] in ENDS and own.get("steps")]
        latest = max(whole, default=-1)
        for number, record in enumerate(records):
            live = record["state"] == "running" and not record.get("elsewhere")
            if record.get("borrowed") and not live:  # That it was read says nothing of whether it is superseded.
                wanted, record = False, record | {"steps": []}
            elif record["state"] in ENDS and number >= latest and not record["recipe"] and record["out"]:
                wanted = self.may_exist(record)
            else:
                wanted = live or number >= latest
            (self.current if wanted else self.superseded).append(record | {"latest": number == latest})

    def may_exist(self, claim: Record) -> bool:
        """An output whose folder has lost even its parent may be on a disk that is not mounted."""
        with suppress(UserError):
            places = places_of(claim["out"], self.root)
            found = [out for out in places if (out / PRIVATE).exists()]
            self.outputs.update(found)
            inside = any(str(out).startswith(f"{self.root}/") for out in places)
            if found or inside or any(is_remote(out) or out.parent.exists() for out in places):
                return bool(found)
        lost = f"The output {claim['out'][0]} cannot be reached, so what it rests on is kept."
        self.notices[f"{lost} If it is gone for good, delete the files in {self.root / FOLDER} that name it."] = None
        return True

    def needed(self) -> set[str]:
        """An output that an earlier herder published has no claim, but its manifest names its last steps."""
        keys = keys_of(self.current)
        for out in self.outputs:
            with suppress(FileNotFoundError, NotADirectoryError, ValueError):
                keys |= keys_in(read_manifest(out))
        return keys

    def live_steps(self) -> Iterator[Record]:
        return (step for record in self.current if record["state"] == "running" for step in record.get("steps", ()))


def job_of(claim: Record) -> tuple[str, str]:
    """A command with no output has its results in the workspace, and nothing supersedes it."""
    if claim["state"] != "published" and claim["recipe"]:
        return "recipe", claim["recipe"]
    if claim["state"] != "published" and claim["out"]:
        return "command", claim["out"][-1]
    return "alone", claim["id"]


def own_outputs(root: Path) -> Iterator[Path]:
    if root.name == PRIVATE:
        yield root.parent
    for shelf in (root / name for name in SHELVES):
        for folder in (shelf / name for name in file_names(shelf)):
            yield from [folder, *(folder / version for version in file_names(folder))]
