"""All that a report says, as plain values."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa

from .. import tables
from . import answers, corpus, curves, mix, rounds, scaling, steps
from .job import Job, Row
from .logs import NO_LOG, read_log
from .privacy import cleaned

RECORDED = ("state", "progress", "waiting", "error")


def version(job: Job) -> Row | None:
    """In the manifest of a single stage, that word is the number of the stage's own version."""
    if not isinstance(about := job.run.get("version") or job.summary.get("version"), dict):
        return None
    line = tables.version_line({"new": True} | about) if "name" in about else None
    return {"line": line, "tables": [table._asdict() for table in tables.of_version(about).values()]}


def gather(job: Job) -> Row:
    problems: list[str] = []

    def attempt(what: str, read: Callable[..., Any], *arguments: Any) -> Any:
        """People come to a report when something has gone wrong, so one damaged file must not cost them the rest."""
        try:
            return read(*arguments)
        except (OSError, pa.ArrowInvalid, ValueError) as error:
            problems.append(f"{what} could not be read: {error}")
            return None

    trainings = [own for own in job.stages if own.kind in ("pretrain", *curves.TRAINERS)]
    logs = {own.artifact.key: attempt(f"The log of {own.title}", read_log, own) or NO_LOG for own in trainings}
    report = {
        "corpus": corpus.corpus(job),
        "documents": attempt("The corpus's shards", corpus.documents, job),
        "mix": attempt("The mix", mix.mix, job, logs),
        "pretraining": curves.pretraining(job, logs),
        "scaling": scaling.scaling(job),
        "rounds": attempt("The rounds' scores", rounds.rounds, job),
    }
    report["results"] = [] if any(report.values()) or job.is_experiment else steps.results(job)
    report["post_training"] = curves.post_training(job, logs)
    report["answers"] = attempt("The rounds' answers", answers.answers, job)
    report["version"] = version(job)
    report["times"] = steps.times(job)
    at = job.stages[-1].title if job.stages and job.run.get("state", "completed") != "completed" else None
    heading = {"name": job.name, "command": "command" in job.run, "at": at} | {
        name: job.run.get(name) for name in RECORDED
    }
    # These are herder's own, and their digits could pass for a phone number.
    stamps = {"run": job.run.get("id"), "started": job.run.get("started")}
    stamps["written"] = datetime.now(UTC).isoformat(timespec="seconds")
    return cleaned(heading | report | {"problems": problems}) | stamps
