"""One build on its way to becoming a version."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import FileLock

from ...core.errors import UserError
from ...core.inputs import find_inputs
from ...core.progress import announce
from ...core.publish import publish
from ...core.recipe.schema import Recipe
from ...core.recipe.unattended import Checks
from ...core.secrecy import scrub
from ...core.storage import locked, place, take_turn
from ...core.workspace import DryRun
from ..recipe import Result
from ..summary import result_files, summarise
from ..tables import figure
from .arrivals import still_arriving
from .shelf import Shelf, Version, name_of


class NotYet(Exception):
    """No build can be made until some file is whole."""


@dataclass
class Release:
    shelf: Shelf
    checks: Checks | None
    workspace: Path
    turn: FileLock
    last: Version | None
    inputs: dict[str, str] = field(default_factory=dict)
    """The names and fingerprints of the files that this build takes."""
    paths: set[str] = field(default_factory=set)
    waiting: list[str] = field(default_factory=list)
    outcome: dict[str, Any] = field(default_factory=dict)

    def take_files(self, recipe: Recipe, workspace: DryRun) -> None:
        assert recipe.corpus
        files = find_inputs(workspace, recipe.corpus.inputs).found
        if inside := [file for file in files if file.path.startswith(f"{self.shelf.folder}/")]:
            if len(inside) == len(files):
                raise UserError(f"publish.to holds the corpus's own input, {inside[0].name}. Name another folder.")
            files = [file for file in files if not file.path.startswith(f"{self.shelf.folder}/")]
        known = self.last.about["inputs"] if self.last else {}
        new = [file for file in files if known.get(file.name) != file.fingerprint]
        arriving = set(still_arriving(new, recipe.engine.settle_seconds))
        self.waiting = [file.name for file in files if file in arriving]
        for name in self.waiting:
            announce(name, "is still being written, and waits for the next build")
        # Without a file that the last version had, the next would lose its documents.
        if needed := [name for name in self.waiting if name in known or len(arriving) == len(files)]:
            raise NotYet(f"Nothing was built, since {needed[0]} is still being written.")
        self.inputs = {file.name: file.fingerprint for file in files if file not in arriving}
        self.paths = {file.path for file in files if file not in arriving}

    def publish(self, result: Result) -> None:
        """If the build is new, and passes its checks. `result` is that of the corpus alone."""
        assert result.card
        if self.last and self.last.about["build"] == result.card.key:
            version = self.last
            publish(version.path, version.manifest, result_files(result), self.workspace)  # Puts back a lost file.
        else:
            version = self.add_version(result)
        about = {name: version.about[name] for name in ("name", "change", "checks")}
        self.outcome = about | {
            "path": scrub(str(version.path)),
            "new": version is not self.last,
            "waiting": self.waiting,
        }
        self.turn.release()

    def add_version(self, result: Result) -> Version:
        from .change import change
        from .checks import drops_by_name, run_checks

        assert result.card and result.corpus
        manifest, last = summarise(result), self.last.manifest if self.last else None
        checks = list(run_checks(self.checks, manifest, last)) if self.checks else []
        for name in set(self.checks.max_drop_rates if self.checks else ()) - set(drops_by_name(manifest["corpus"])):
            announce(f"max_drop_rates.{name}", "names no step, and no reason for which a record was dropped")
        if failed := [check for check in checks if not check["passed"]]:
            self.outcome = {"checks": checks}
            causes = (
                f"  {c['setting']} is {figure(c['limit'])}, and the build has {figure(c['value'])}" for c in failed
            )
            stays = f"{self.last.name} stays the latest" if self.last else "there is no version yet"
            advice = "To publish it anyway, run with --set publish.checks=null."
            raise UserError("\n".join([f"The build failed its checks, so {stays}.", *causes, advice]))
        number = self.shelf.newest_number()
        if not number or self.shelf.read(name_of(number)).about["build"] != result.card.key:
            number += 1
            tokenizer = result.tokenizer.manifest if result.tokenizer else None
            manifest["version"] = {
                "name": name_of(number),
                "published": datetime.now(UTC).isoformat(timespec="seconds"),
                "build": result.card.key,
                "tokenizer": tokenizer and {name: tokenizer[name] for name in ("config", "inputs", "metrics")},
                "inputs": self.inputs,
                "checks": checks,
            }
            manifest["version"]["change"] = self.last and change(
                self.last.manifest, self.last.path, manifest, result.corpus.path
            )
            publish(self.shelf.folder / name_of(number), manifest, result_files(result), self.workspace)
        self.shelf.make_latest(name_of(number))
        return self.shelf.read(name_of(number))


@contextmanager
def releasing(recipe: Recipe, workspace: DryRun) -> Iterator[Release | None]:
    """Builds of one corpus take turns, or a slow one could publish its older files over a later one's."""
    if not (recipe.publish and recipe.publish.to):
        yield None
        return
    shelf = Shelf(place(recipe.publish.to))
    turn = locked(shelf.folder / ".lock")
    with take_turn(turn, lambda: announce(shelf.folder.name, "is being built by another run, which goes first")):
        release = Release(shelf, recipe.publish.checks, workspace.root, turn, shelf.latest())
        release.take_files(recipe, workspace)
        yield release
