"""What scaling experiments have found, and their plots."""

from pathlib import Path

from ...core.storage import file_names, local_side
from .job import SCALING, Job, Row, Stage, find_stage

FOLLOWING = ("check.svg", "benchmarks.svg")
FINDINGS = (
    "alpha", "budget", "tokens", "params", "loss", "intervals", "check", "best", "ranking", "candidates", "confidence",
)  # fmt: skip


def experiments(job: Job) -> list[Stage]:
    """The job's own, or else the workspace's latest of each kind, by which a run is likely to have been sized."""
    if job.is_experiment or not any(own.kind == "pretrain" for own in job.stages):
        return job.done(*SCALING)
    found = []
    for kind in SCALING:
        keys = (name for name in file_names(local_side(job.root) / "artifacts" / kind) if "." not in name)
        stages = [find_stage(job.root, {"title": kind, "stage": kind, "key": key}) for key in keys]
        found += sorted((own for own in stages if own.manifest), key=lambda own: own.manifest["timing"]["finished"])[
            -1:
        ]
    return found


def plots(job: Job) -> dict[str, Path]:
    files = ((own.kind, path) for own in experiments(job) for path in own.files("") if path.suffix == ".svg")
    return {f"{kind}/{path.name}": path for kind, path in files if path.exists()}


def scaling(job: Job) -> list[Row]:
    names = sorted(plots(job), key=lambda name: name.endswith(FOLLOWING))
    return [
        {"kind": own.kind, "own": own in job.stages, "notices": own.manifest["notices"]}
        | {name: own.metrics[name] for name in FINDINGS if name in own.metrics}
        | {"plots": [name for name in names if name.startswith(f"{own.kind}/")]}
        for own in experiments(job)
    ]
