"""herder's runs as Prefect knows them. A tag ties each flow run and task run to its run's record."""

import time
from typing import Any
from uuid import uuid4

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter, TaskRunFilter
from prefect.client.schemas.objects import FlowRun
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.states import Crashed, State

from ...core.progress import announce

RECORDING_SECONDS = 60
CLOSED_RUNS = 20
# Prefect also records each subflow as a task run, so steps have a tag of their own.
STEP = "step"
UNFINISHED = ["PENDING", "RUNNING", "PAUSED"]
FINAL = ["COMPLETED", "FAILED", "CRASHED", "CANCELLED"]


def tag_of(run: str) -> str:
    return f"herder-{run}"


def runs_in(run: str, states: list[str], *more_tags: str) -> dict[str, Any]:
    """A filter for flow runs or task runs."""
    return {"tags": {"all_": [tag_of(run), *more_tags]}, "state": {"type": {"any_": states}}}


def flow_runs(client: SyncPrefectClient, run: str, states: list[str]) -> list[FlowRun]:
    return client.read_flow_runs(flow_run_filter=FlowRunFilter(**runs_in(run, states)))


def set_flow_runs(client: SyncPrefectClient, run: str, states: list[str], state: State) -> None:
    """Those that are in one of the `states`."""
    for flow_run in flow_runs(client, run, states):
        client.set_flow_run_state(flow_run.id, state.model_copy(update={"id": uuid4()}), force=True)


def close_run(client: SyncPrefectClient, run: str, states: list[str], state: State) -> None:
    for task_run in client.read_task_runs(task_run_filter=TaskRunFilter(**runs_in(run, states))):
        client.set_task_run_state(task_run.id, state, force=True)
    set_flow_runs(client, run, states, state)


def close_killed_runs(client: SyncPrefectClient, records: list[dict[str, Any]]) -> None:
    """A killed process could not report its own end, and nor could one that had lost its server."""
    for record in [own for own in records if own["state"] in ("killed", "interrupted")][-CLOSED_RUNS:]:
        crashed: State = Crashed(message=f"The process was {record['state']}.")
        close_run(client, record["id"], [*UNFINISHED, "CANCELLING"], crashed)


def await_history(client: SyncPrefectClient, run: str, steps: int) -> None:
    """Task runs reach the database by way of events, and a server that stops too soon loses them."""
    EventsWorker.drain_all()
    APILogWorker.drain_all()
    final, deadline = TaskRunFilter(**runs_in(run, FINAL, STEP)), time.monotonic() + RECORDING_SECONDS
    while steps and not client.read_task_runs(task_run_filter=final, offset=steps - 1, limit=1):
        if time.monotonic() > deadline:
            return announce("Prefect", f"had not recorded every task run after {RECORDING_SECONDS} s")
        time.sleep(0.1)
