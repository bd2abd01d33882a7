"""`herder run`, as a function."""

from importlib import import_module
from pathlib import Path
from typing import Any

from ..core.progress import announce, working_on
from ..core.recipe.schema import Recipe
from ..core.storage import local_side, place
from .dashboard.server import prefect_server
from .history import RunRecord, explain
from .job import Job, begin, recorded
from .versions.release import NotYet

# Loading these takes about as long as the server's start, so the two go on together.
TRAINERS = {"pretrain": "..models.pretrain.loop", "sft": "..models.posttrain.sft", "dpo": "..models.posttrain.dpo"}


def run_recipe(recipe: Recipe, workspace: Path | str, name: str = "recipe", out: Path | None = None) -> dict[str, Any]:
    """Run what is not cached, put the results in `out`, and return their summary."""
    root = place(workspace)
    record = RunRecord(local_side(root), name)
    try:
        recipe.require_all()  # Before a workspace is made.
        with recorded(root, record, out) as out:
            try:
                with begin(recipe, root, record, out) as job:
                    return recall(job) if job.cached else run_job(job)
            except NotYet as reason:
                record.update(note=str(reason))
                return {"waiting": str(reason)}
    except Exception as error:
        if recipe.notify:
            with prefect_server(root) as address:
                from .dashboard.notifying import notify_at

                notify_at(address(), recipe.notify, name, explain(error))
        raise


def recall(job: Job) -> dict[str, Any]:
    announce(job.record.name, f"all {len(job.steps)} steps are cached")
    return job.deliver(job.recall())


def run_job(job: Job) -> dict[str, Any]:
    with prefect_server(job.root) as address:
        with working_on("starting Prefect"):
            from .orchestration import orchestrate

            for stage in {visit.step.stage for visit in job.steps if not visit.cached} & set(TRAINERS):
                import_module(TRAINERS[stage], __package__)
            url = address()
        return orchestrate(job, url)
