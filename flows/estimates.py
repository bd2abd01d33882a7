"""What a whole build will take, from a trial on the first records of the same input."""

import os
from pathlib import Path
from typing import Any

from ..core.artifacts import Artifact
from ..core.recipe.schema import Recipe
from ..core.storage import file_names
from ..core.workspace import DryRun
from .recipe import build_corpus


def trial_stages(recipe: Recipe, root: Path) -> list[Artifact]:
    """Those of the largest finished trial of this very recipe."""
    assert recipe.corpus
    folder = root / "artifacts" / "extraction"
    builds = (Artifact(folder / key, key) for key in file_names(folder) if "." not in key)
    limits = {build.manifest["config"].get("limit") for build in builds if build.done}
    for limit in sorted(filter(None, limits), reverse=True):
        dry = DryRun(root, recipe.engine)
        build_corpus(dry, recipe.model_copy(update={"corpus": recipe.corpus.model_copy(update={"limit": limit})}))
        if all(visit.cached for visit in dry.visits):
            return [visit.artifact for visit in dry.visits if visit.spread]
    return []


def estimate(recipe: Recipe, root: Path) -> dict[str, Any] | None:
    """Work and sizes grow with the input's bytes. The time to start workers and jobs does not."""
    if not recipe.corpus or recipe.corpus.limit or not (stages := trial_stages(recipe, root)):
        return None
    by_name, share = {stage.manifest["stage"]: stage for stage in stages}, stages[0].metrics["share_read"]
    timings, workers = [stage.manifest["timing"] for stage in stages], recipe.engine.workers or os.cpu_count() or 1
    work, stored = (sum(timing.get(name, 0) for timing in timings) for name in ("worker_seconds", "worker_bytes"))
    starting = sum(max(0, timing["seconds"] - timing.get("worker_seconds", 0)) for timing in timings)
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
