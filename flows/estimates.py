"""What a whole build will take, from a trial on the first records of the same input."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..core.artifacts import Artifact
from ..core.recipe.schema import Recipe
from ..core.storage import file_names
from ..core.workspace import DryRun
from .recipe import build_corpus

REUSE = 8


def trials(recipe: Recipe, root: Path) -> Iterator[list[Artifact]]:
    """The stages of each finished trial of this very recipe, largest first."""
    assert recipe.corpus
    folder = root / "artifacts" / "extraction"
    builds = (Artifact(folder / key, key) for key in file_names(folder) if "." not in key)
    limits = {build.manifest["config"].get("limit") for build in builds if build.done}
    for limit in sorted(filter(None, limits), reverse=True):
        dry = DryRun(root, recipe.engine)
        build_corpus(dry, recipe.model_copy(update={"corpus": recipe.corpus.model_copy(update={"limit": limit})}))
        if all(visit.cached for visit in dry.visits):
            yield [visit.artifact for visit in dry.visits if visit.spread]


def scaled(stages: list[Artifact], workers: int) -> dict[str, Any]:
    """Work and sizes grow with the input's bytes. The time to start workers and jobs does not."""
    by_name, share = {stage.manifest["stage"]: stage for stage in stages}, stages[0].metrics["share_read"]
    timings = [stage.manifest["timing"] for stage in stages]
    work, stored = (sum(timing[name] for timing in timings) for name in ("worker_seconds", "worker_bytes"))
    starting = sum(max(0, timing["seconds"] - timing["worker_seconds"]) for timing in timings)
    return {
        "trial_records": stages[0].counts["read"],
        "trial_share": share,
        "workers": workers,
        "seconds": round(starting + work / share / workers),
        "core_hours": work / share / 3600,
        "disk_bytes": round((stored + sum(sum(stage.manifest["files"].values()) for stage in stages)) / share),
        "documents": round(by_name["corpus"].counts["kept"] / share),
        "tokens": round(by_name["tokens"].metrics["tokens"] / share) if "tokens" in by_name else None,
        "text_bytes": round(by_name["corpus"].metrics["text_bytes"] / share),
    }


def estimate(recipe: Recipe, root: Path) -> dict[str, Any] | None:
    if not recipe.corpus or recipe.corpus.limit:
        return None
    if not (found := [scaled(stages, recipe.engine.workers or os.cpu_count() or 1) for stages in trials(recipe, root)]):
        return None
    # A trial that reused much of a smaller one's work looks cheaper than it is.
    alike = [own for own in found if own["trial_share"] * REUSE >= found[0]["trial_share"]]
    return found[0] | {name: max(own[name] for own in alike) for name in ("seconds", "core_hours", "disk_bytes")}
