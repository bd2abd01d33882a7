"""Show the runs that this database has not seen: those that needed no server, or that were made on another machine."""

from datetime import datetime
from typing import Any

from prefect import Flow, Task
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter, FlowRunFilterTags
from prefect.states import Completed, Crashed, Failed, Scheduled, State

from .runs import STEP, tag_of


def nothing() -> None:
    """Prefect wants a function for a flow or a task, though these runs are over."""


def ending(record: dict[str, Any]) -> State:
    if record["state"] == "completed":
        cached = all(step["cached"] for step in record["steps"])
        return Completed(name="Cached" if cached else "Completed", message=record.get("note"))
    if record["state"] == "failed":
        return Failed(message=record.get("error"))
    return Crashed(message=f"The process was {record['state']}.")


def backfill(client: SyncPrefectClient, record: dict[str, Any]) -> None:
    """Prefect dates a state by when it hears of it, so the true start is given as the expected one."""
    tags = [tag_of(record["id"])]
    if client.read_flow_runs(flow_run_filter=FlowRunFilter(tags=FlowRunFilterTags(all_=tags)), limit=1):
        return
    started = datetime.fromisoformat(record["started"])
    name = f"{record['recipe']} · {started:%Y-%m-%d %H:%M} UTC"
    flow_run = client.create_flow_run(
        Flow(nothing, name="recipe"), name, tags=tags, state=Scheduled(scheduled_time=started)
    )
    client.set_flow_run_state(flow_run.id, ending(record), force=True)
    for number, step in enumerate(record["steps"], 1):
        state: State = Completed(name="Cached" if step["cached"] else "Completed", message=step["key"])
        if number == len(record["steps"]) and record["state"] != "completed" and not step["cached"]:
            state = ending(record)
        task = Task(nothing, name=step["stage"])
        client.create_task_run(
            task, flow_run.id, str(number), name=step["title"], extra_tags=[*tags, STEP], state=state
        )
