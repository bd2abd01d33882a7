"""Run a recipe's groups as Prefect flows and its steps as Prefect tasks. Prefect's own cache is not used."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar
from uuid import uuid4

from prefect import flow, get_client, tags, task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.filters import FlowRunFilter, TaskRunFilter
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.settings import PREFECT_API_URL, temporary_settings
from prefect.states import Completed, Crashed, Paused, Running, State

from ..core.artifacts import Work
from ..core.errors import UserError
from ..core.progress import announce
from ..core.recipe.schema import Engine, Recipe
from ..core.storage import local_side
from ..core.workspace import Visit, Workspace
from .history import RunRecord, read_runs
from .recipe import Result, follow_recipe

Value = TypeVar("Value")
RECORDING_SECONDS = 60
# Prefect also records each subflow as a task run, so steps have a tag of their own.
STEP = "step"
UNFINISHED = ["PENDING", "RUNNING", "PAUSED"]


class Orchestrated(Workspace):
    def __init__(self, root: Path, engine: Engine, out: Path, record: RunRecord) -> None:
        super().__init__(root, engine, out)
        self.record = record

    def perform(self, visit: Visit, work: Work) -> None:
        perform = super().perform

        @task(
            name=visit.step.stage,
            task_run_name=literal(visit.title),
            tags=[STEP],
            cache_policy=NO_CACHE,
            persist_result=False,
        )
        def step() -> Any:
            perform(visit, work)
            return Completed(name="Cached" if visit.cached else "Completed", message=visit.step.key)

        self.record.note(visit)
        step()

    def show_wait(self, title: str, lack: str | None) -> None:
        """Both the round and the whole run show it, since a dashboard may list either."""
        super().show_wait(title, lack)
        self.record.update(waiting=lack and f"{title}: {lack}")
        state: State = Paused(name="AwaitingLabels", message=f"{title}: {lack}") if lack else Running()
        with get_client(sync_client=True) as client:
            for flow_run in client.read_flow_runs(flow_run_filter=FlowRunFilter(**runs_in(self.record.id, UNFINISHED))):
                client.set_flow_run_state(flow_run.id, state.model_copy(update={"id": uuid4()}), force=True)

    def enclose(self, name: str, body: Callable[[], Value]) -> Value:
        title = " · ".join(self.titles) or self.record.values["recipe"]
        results: list[Value] = []

        # The result goes around Prefect, which would walk through all of it.
        @flow(name=name.replace("_", " "), flow_run_name=literal(title), persist_result=False)
        def group() -> None:
            results.append(body())

        group()
        return results[0]


def literal(name: str) -> Callable[[], str]:
    """Prefect would format a plain string, and a file's name may have braces."""
    return lambda: name


def runs_in(run: str, states: list[str], *more_tags: str) -> dict[str, Any]:
    """A filter for the flow or task runs of one of herder's runs."""
    return {"tags": {"all_": [f"herder-{run}", *more_tags]}, "state": {"type": {"any_": states}}}


def close_killed_runs(client: Any, root: Path) -> None:
    """A killed process could not report its own end."""
    for run in read_runs(root):
        if run["state"] == "killed":
            unfinished = runs_in(run["id"], UNFINISHED)
            for task_run in client.read_task_runs(task_run_filter=TaskRunFilter(**unfinished)):
                client.set_task_run_state(task_run.id, Crashed(message="The process was killed."), force=True)
            for flow_run in client.read_flow_runs(flow_run_filter=FlowRunFilter(**unfinished)):
                client.set_flow_run_state(flow_run.id, Crashed(message="The process was killed."), force=True)


def await_history(client: Any, record: RunRecord) -> None:
    """Task runs reach the database by way of events, and a server that stops too soon loses them."""
    EventsWorker.drain_all()
    APILogWorker.drain_all()
    final = TaskRunFilter(**runs_in(record.id, ["COMPLETED", "FAILED", "CRASHED", "CANCELLED"], STEP))
    deadline, steps = time.monotonic() + RECORDING_SECONDS, len(record.values["steps"])
    while steps and not client.read_task_runs(task_run_filter=final, offset=steps - 1, limit=1):
        if time.monotonic() > deadline:
            return announce("Prefect", f"had not recorded every task run after {RECORDING_SECONDS} s")
        time.sleep(0.1)


def orchestrate(recipe: Recipe, workspace: Orchestrated, url: str) -> Result:
    with temporary_settings({PREFECT_API_URL: url}), get_client(sync_client=True) as client:
        if problem := client.api_healthcheck():
            raise UserError(f"The Prefect server named by PREFECT_API_URL does not answer: {problem}")
        close_killed_runs(client, local_side(workspace.root))
        try:
            with tags(f"herder-{workspace.record.id}"), workspace:
                return workspace.enclose("recipe", lambda: follow_recipe(workspace, recipe))
        finally:
            await_history(client, workspace.record)
