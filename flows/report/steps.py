"""The time that each stage took, and the results of a command that has no section of its own."""

from .job import Job, Row


def times(job: Job) -> Row | None:
    """A cached step has the time that it took to make. One that is asked for twice counts once."""
    if not job.run:
        return None
    steps, totals = [], dict[str, Row]()
    for stage in {(own.kind, own.artifact.key): own for own in job.stages}.values():
        unfinished = stage is job.stages[-1] and job.run["state"] != "completed"
        state = (
            ("cached" if stage.cached else "ran") if stage.manifest else job.run["state"] if unfinished else "deleted"
        )
        seconds = stage.manifest["timing"]["seconds"] if stage.manifest else None
        steps.append({"title": stage.title, "state": state, "seconds": seconds})
        if seconds is not None:
            total = totals.setdefault(
                stage.name, {"stage": stage.name, "steps": 0, "seconds": 0.0, "cached_seconds": 0.0}
            )
            total["steps"] += 1
            total["seconds"] += seconds
            total["cached_seconds"] += seconds * stage.cached
    stages = sorted(totals.values(), key=lambda total: -total["seconds"])
    return {"seconds": sum(total["seconds"] for total in stages), "stages": stages, "steps": steps}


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
