"""What a report is about: a run's steps, and what each has left."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...core.artifacts import Artifact
from ...core.storage import local_side

Row = dict[str, Any]
SCALING = ("scaling-sweep", "scaling-fit", "scaling-mix", "scaling-probe")


@dataclass(frozen=True)
class Stage:
    title: str
    kind: str
    """The manifest's `stage`."""
    artifact: Artifact
    manifest: Row = field(default_factory=dict)
    """Empty if it is unfinished, or has been deleted or damaged since."""
    cached: bool = False
    log: str = "log.jsonl"

    @property
    def name(self) -> str:
        return self.title.rpartition(" · ")[2]

    @property
    def group(self) -> str:
        return self.title.rpartition(" · ")[0]

    @property
    def metrics(self) -> Row:
        return self.manifest.get("metrics", {})

    def files(self, start: str) -> list[Path]:
        return [self.artifact.path / name for name in self.manifest.get("files", ()) if name.startswith(start)]


@dataclass
class Job:
    name: str
    root: Path
    """The workspace, which may be gone."""
    stages: list[Stage]
    run: Row = field(default_factory=dict)
    """Its record. An output that has none stands in for its steps."""
    summary: Row = field(default_factory=dict)
    """That output's manifest."""

    def done(self, *kinds: str) -> list[Stage]:
        return [stage for stage in self.stages if stage.manifest and stage.kind in kinds]

    def last(self, *kinds: str) -> Stage | None:
        return next(reversed(self.done(*kinds)), None)

    @property
    def is_experiment(self) -> bool:
        """Its corpora, mixes and models are then many, and none is the result."""
        return any(stage.kind in ("pieces", *SCALING) for stage in self.stages)


def find_stage(root: Path, step: Row, started: str = "") -> Stage:
    """`started` is when its run began. Of a remote workspace, training's artifacts stay on this machine."""
    title, kind, key = step["title"], step["stage"], step["key"]
    artifacts = [Artifact(own / "artifacts" / kind / key, key) for own in (local_side(root), root)]
    for artifact in artifacts:
        with suppress(FileNotFoundError, ValueError):
            cached = step.get("cached", artifact.manifest["timing"]["finished"] < started)
            return Stage(title, kind, artifact, artifact.manifest, cached)
    return Stage(title, kind, artifacts[0])
