"""One run of a recipe, from the files that it takes to the results that it leaves, whoever carries out its steps."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..core.claims import claiming
from ..core.errors import plain_errors
from ..core.publish import claim, publish
from ..core.recipe.load import find_recipe
from ..core.recipe.schema import Recipe
from ..core.secrecy import scrub
from ..core.workspace import DryRun, Visit, Workspace
from .following import as_it_stands, with_shelf
from .history import RunRecord
from .recipe import Result, follow_recipe
from .summary import result_files, summarise
from .versions.release import Release, releasing


def recipe_name(recipe: str | Path, trial: bool = False) -> str:
    """`herder init` calls every recipe the same, so there the folder tells them apart."""
    path = find_recipe(str(recipe), Path()).resolve()
    return (path.parent.name if path.stem == "recipe" else path.stem) + "-trial" * trial


@dataclass
class Job:
    recipe: Recipe
    root: Path
    out: Path
    record: RunRecord
    release: Release | None
    rehearsal: Result
    """Of a dry run, which finds missing files before any work starts."""

    @property
    def steps(self) -> list[Visit]:
        return self.rehearsal.visits

    @property
    def cached(self) -> bool:
        return all(visit.cached for visit in self.steps)

    def offer(self, corpus: Result) -> None:
        """The corpus is checked and published before anything is trained on it."""
        if self.release:
            self.release.publish(corpus)
            self.record.update(version=self.release.outcome)

    def perform(self, workspace: Workspace, on_corpus: Callable[[Result], None]) -> Result:
        """`on_corpus` must `offer` it."""
        return follow_recipe(workspace, self.recipe, self.release.paths if self.release else None, on_corpus)

    def recall(self) -> Result:
        """In place of `perform`, if all is cached."""
        self.record.update(steps=[visit.describe() for visit in self.steps])
        self.offer(self.rehearsal.corpus_alone())
        return self.rehearsal

    def deliver(self, result: Result) -> dict[str, Any]:
        summary = summarise(result)
        publish(self.out, summary, result_files(result), self.root)
        return summary | {"out": scrub(str(self.out))} | ({"version": self.release.outcome} if self.release else {})


@contextmanager
def recorded(root: Path, record: RunRecord, out: Path | None = None) -> Iterator[Path]:
    """Keep the run's record, and shield its artifacts from `herder gc`. Yield the folder for its results."""
    out = out or root / "results" / record.name
    with claiming(root, record.name, out), record.running(), plain_errors(root, out):
        claim(out)
        yield out


@contextmanager
def begin(recipe: Recipe, root: Path, record: RunRecord, out: Path) -> Iterator[Job]:
    recipe = with_shelf(as_it_stands(recipe, settle=True), root, record.name)
    recipe.require_all()
    with releasing(recipe, DryRun(root, recipe.engine, out)) as release:
        rehearsal = follow_recipe(DryRun(root, recipe.engine, out), recipe, release.paths if release else None)
        yield Job(recipe, root, out, record, release, rehearsal)
