"""The time that each stage took, and the results of a command that has no section of its own."""

from collections import defaultdict

from .job import Job, Row, Stage


def state_of(stage: Stage, job: Job) -> str:
    if stage.manifest:
        return "cached" if stage.cached else "ran"
    return job.run["state"] if stage is job.stages[-1] and job.run["state"] != "completed" else "deleted"


def total_of(stages: list[Stage]) -> Row:
    seconds = [stage.manifest["timing"]["seconds"] for stage in stages]
    cached = sum(own for own, stage in zip(seconds, stages, strict=True) if stage.cached)
    name = stages[0].name if stages[1:] else stages[0].title
    return {"stage": name, "steps": len(stages), "seconds": sum(seconds), "cached_seconds": cached}


def times(job: Job) -> Row | None:
    """A cached step has the time that it took to make. One that is asked for twice counts once."""
    if not job.run:
        return None
    steps, alike, seen = [], defaultdict[str, list[Stage]](list), set()
    for stage in job.stages:
        if stage.artifact.key not in seen:
            seen.add(stage.artifact.key)
            seconds = stage.manifest.get("timing", {}).get("seconds")
            steps.append({"title": stage.title, "state": state_of(stage, job), "seconds": seconds})
            alike[stage.name] += [stage] * bool(stage.manifest)
    totals = sorted(map(total_of, filter(None, alike.values())), key=lambda total: -total["seconds"])
    return {"seconds": sum(total["seconds"] for total in totals), "stages": totals, "steps": steps}


def results(job: Job) -> list[Row]:
    found = []
    for stage in job.done("task-scores") or [own for own in job.stages if own.manifest][-1:]:
        intervals, plain = stage.metrics.get("intervals", {}), (int, float, str)
        measures = [
            {"name": name, "value": value, "interval": intervals.get(name)}
            for name, value in stage.metrics.items()
            if isinstance(value, plain)
        ]
        if measures or stage.manifest.get("counts"):
            found.append({"title": stage.title, "counts": stage.manifest.get("counts"), "measures": measures})
    return found
