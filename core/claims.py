"""Each command notes the artifacts that it uses, and each output those that it rests on. `herder gc` spares them."""

import errno
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from weakref import WeakSet

from filelock import FileLock, Timeout

from .artifacts import digest, holder_of
from .errors import plain_errors
from .secrecy import scrub
from .storage import file_names, is_remote, local_side, locked, place, read_each, read_json, write_json

FOLDER = "claims"
READ_ONLY = (errno.EACCES, errno.EPERM, errno.EROFS)

held: WeakSet["Claim"] = WeakSet()
"""This process's open claims."""
recipe_claims: dict[str, "Claim"] = {}
borrowed: dict[Path, "Claim"] = {}


def gate(root: Path) -> FileLock:
    """Held to add to a claim, and by gc while it deletes. So an artifact is either claimed first or found gone."""
    return locked(local_side(root) / FOLDER / "gate.lock")


def names_for(folder: Path, start: Path) -> list[str]:
    """Its absolute name, and on a disk its name from `start`, which still holds once the two have moved together."""
    if is_remote(folder) or is_remote(start):
        return [scrub(str(folder))]
    return [os.path.abspath(folder), os.path.relpath(folder, start)]


def places_of(names: list[str], start: Path) -> list[Path]:
    local = not is_remote(start)
    return [place(names[0]), *(Path(os.path.normpath(start / name)) for name in names[1:] if local)]


def begun_now() -> dict[str, Any]:
    """What a claim and a run's record both open with. Ids sort by time."""
    now = datetime.now(UTC)
    return {"id": f"{now:%Y%m%d-%H%M%S.%f}-{secrets.token_hex(2)}", "started": now.isoformat(timespec="seconds")}


def new_claim(root: Path, out: Path | None, **values: Any) -> dict[str, Any]:
    return begun_now() | {"recipe": None, "out": names_for(out, root) if out else None, "steps": []} | values


class Claim:
    """Its lock is held for as long as it is open, which tells a live command from a killed one."""

    def __init__(self, root: Path, out: Path | None = None, **values: Any) -> None:
        self.root, self.values = root, new_claim(root, out, state="running", **values)
        self.path = local_side(root) / FOLDER / f"{self.values['id']}.json"
        self.lock = FileLock(self.path.with_suffix(".lock"), thread_local=False)
        self.steps: dict[str, dict[str, Any]] = {}

    def add(self, step: dict[str, Any]) -> None:
        """Before the artifact is looked for. `step` has its `key`."""
        if step["key"] in self.steps:
            return
        self.steps[step["key"]] = step
        try:
            with gate(self.root):
                if not self.lock.is_locked:
                    self.lock.acquire()
                    held.add(self)
                self.save(self.path)
        except OSError as error:
            if error.errno not in READ_ONLY:
                raise

    def save(self, path: Path) -> None:
        write_json(path, self.values | {"steps": list(self.steps.values())})

    def share(self) -> None:
        """Other machines see only the store."""
        if is_remote(self.root) and self.lock.is_locked:
            self.save(self.root / FOLDER / self.path.name)

    def close(self, completed: bool) -> None:
        if not self.lock.is_locked:
            return
        try:
            if completed:
                self.values["state"] = "completed"
                self.save(self.path)
                self.share()
        finally:
            held.remove(self)
            self.lock.release()


@contextmanager
def claiming(root: Path, recipe: str, out: Path | None = None) -> Iterator[None]:
    """One claim for all of a recipe's run: the dry run, the real one and the publishing."""
    claim, completed = Claim(root, out, recipe=recipe), False
    outer = recipe_claims.setdefault(str(root), claim)
    with plain_errors(root, out, local_side(root)):
        try:
            yield
            completed = True
        finally:
            if outer is claim:
                recipe_claims.pop(str(root)).close(completed)


def borrow(path: Path) -> None:
    """If a model or a corpus that the user names lies in some workspace, it stays there while this process lives."""
    if artifact := holder_of(path):
        root = artifact.path.parents[2]
        claim = borrowed.setdefault(root, Claim(root, borrowed=True))
        claim.add({"title": path.name, "stage": artifact.path.parent.name, "key": artifact.key})


def note_output(root: Path, out: Path) -> None:
    """It rests on all that this process has asked of the workspace."""
    steps = {key: step for claim in held if str(claim.root) == str(root) for key, step in claim.steps.items()}
    values = new_claim(root, out, state="published", steps=list(steps.values()))
    values["id"] = f"output-{digest(values['out'][-1])}"
    write_json(root / FOLDER / f"{values['id']}.json", values)


def read_claims(root: Path) -> list[dict[str, Any]]:
    """Oldest first. One that is not `completed` or `published` is `running` or has `stopped`."""
    folders = dict.fromkeys([root / FOLDER, local_side(root) / FOLDER])
    paths = {name: folder / name for folder in folders for name in file_names(folder) if name.endswith(".json")}
    # The locks are tried first: a command that ends in between must not pass for one that has stopped.
    dead = {name for name in paths if is_free((local_side(root) / FOLDER / name).with_suffix(".lock"))}
    claims = dict(zip(paths, read_each(read_json, list(paths.values())), strict=True))
    for name in dead:
        claims[name]["state"] = claims[name]["state"].replace("running", "stopped")
    for name, claim in claims.items():
        claim["elsewhere"] = is_remote(paths[name])
    return sorted(claims.values(), key=lambda claim: (claim["started"], claim["id"]))


def is_free(lock: Path) -> bool:
    """Another machine's command has no lock here, and may be alive."""
    try:
        if lock.exists():
            with FileLock(lock, blocking=False):
                return True
    except Timeout:
        pass
    return False
