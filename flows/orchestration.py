"""Run a recipe's groups as Prefect flows and its steps as Prefect tasks. Prefect's own cache is not used."""

import contextvars
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import httpx
from prefect import flow, get_client, tags, task
from prefect.cache_policies import NO_CACHE
from prefect.client.orchestration import SyncPrefectClient
from prefect.settings import PREFECT_API_URL, temporary_settings
from prefect.states import Completed, Paused, Running, State

from ..core.artifacts import Work
from ..core.errors import UserError, is_full
from ..core.progress import log
from ..core.storage import local_side
from ..core.workspace import Visit, Workspace
from . import tables
from .dashboard.cancelling import Cancellation, mark_cancelled
from .dashboard.home import prefect_home
from .dashboard.live import Live, Place
from .dashboard.runs import STEP, UNFINISHED, await_history, close_killed_runs, set_flow_runs, tag_of
from .history import read_runs
from .job import Job
from .posttrain.state import Round
from .recipe import Result
from .summary import summarise, summarise_round

TICK_SECONDS = 2


class Orchestrated(Workspace):
    def __init__(self, job: Job, live: Live) -> None:
        super().__init__(job.root, job.recipe.engine, job.out)
        self.record, self.live, self.rounds = job.record, live, list[dict[str, Any]]()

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
            with self.live.in_step():
                perform(visit, work)
                for line in [] if visit.cached else tables.outcome(visit.artifact.manifest):
                    log(f"{visit.title}: {line}")
            return Completed(name="Cached" if visit.cached else "Completed", message=visit.step.key)

        self.record.note(visit)
        step()

    def show_wait(self, title: str, lack: str | None) -> None:
        """Both the round and the whole run show it, since a dashboard may list either."""
        super().show_wait(title, lack)
        self.record.update(waiting=lack and f"{title}: {lack}")
        state: State = Paused(name="AwaitingLabels", message=f"{title}: {lack}") if lack else Running()
        set_flow_runs(self.live.run.client, self.record.id, UNFINISHED, state)

    def enclose[Value](self, name: str, body: Callable[[], Value]) -> Value:
        first = len(self.visits)
        result = as_flow(name, " · ".join(self.titles), body, lambda: all(own.cached for own in self.visits[first:]))
        if isinstance(result, Round):
            self.rounds.append(summarise_round(result, self.visits))
            self.live.show_table("rounds", tables.rounds(self.rounds))
        return result


def literal(name: str) -> Callable[[], str]:
    """Prefect would format a plain string, and a file's name may have braces."""
    return lambda: name


def as_flow[Value](name: str, title: str, body: Callable[[], Value], cached: Callable[[], bool] = bool) -> Value:
    results: list[Value] = []

    # The result goes around Prefect, which would walk through all of it.
    @flow(name=name.replace("_", " "), flow_run_name=literal(title), persist_result=False)
    def group() -> Any:
        results.append(body())
        return Completed(name="Cached" if cached() else "Completed")

    group()
    return results[0]


@contextmanager
def ticking(*ticks: Callable[[], None]) -> Iterator[None]:
    """On a thread of their own, so that a slow server never holds up a step."""
    over = threading.Event()

    def tick_until_over() -> None:
        while not over.wait(TICK_SECONDS):
            for tick in ticks:
                with suppress(httpx.HTTPError, OSError):  # The next tick tries again.
                    tick()

    # Prefect's settings, with the server's address, are in the context.
    (thread := threading.Thread(target=contextvars.copy_context().run, args=[tick_until_over], daemon=True)).start()
    try:
        yield
    finally:
        over.set()
        thread.join()


def conduct(job: Job, client: SyncPrefectClient) -> dict[str, Any]:
    """Carry out a job within the present flow run, and return its summary."""
    live, cancellation = Live(Place(client), job.record, len(job.steps)), Cancellation(client, job.record)

    def show(summary: dict[str, Any]) -> None:
        for name, table in tables.of_summary(summary).items():
            live.show_table(name, table)

    def offer(corpus: Result) -> None:
        try:
            job.offer(corpus)
        finally:
            show(summarise(corpus) | {"version": job.release and job.release.outcome})

    # Only the main thread can be interrupted.
    obeyed = [cancellation.tick] if threading.current_thread() is threading.main_thread() else []
    try:
        with live.listening(), ticking(*obeyed), ticking(live.tick), Orchestrated(job, live) as workspace:
            summary = job.deliver(job.perform(workspace, offer))
    except BaseException as error:
        if cancellation.asked or not isinstance(error, Exception):
            cancellation.kill_children()
            with suppress(httpx.HTTPError):
                cancellation.notice()
        raise
    show(summary)
    live.show_progress(1, f"All {len(workspace.visits)} steps are done")
    return summary


@contextmanager
def connected(url: str) -> Iterator[SyncPrefectClient]:
    with temporary_settings({PREFECT_API_URL: url}), get_client(sync_client=True) as client:
        try:
            client.hello()
        except httpx.HTTPError as error:
            status = f"status {error.response.status_code}" if isinstance(error, httpx.HTTPStatusError) else error
            raise UserError(f"The Prefect server named by PREFECT_API_URL cannot be used: {status}.") from None
        yield client


def orchestrate(job: Job, url: str) -> dict[str, Any]:
    record = job.record
    with connected(url) as client:
        close_killed_runs(client, read_runs(local_side(job.root)))
        try:
            with tags(tag_of(record.id)):
                return as_flow("recipe", record.name, lambda: conduct(job, client))
        finally:
            if not is_full(prefect_home(job.root)):
                await_history(client, record.id, len(record.values["steps"]))
            if record.values.get("cancelled"):
                mark_cancelled(client, record.id)
