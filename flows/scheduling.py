"""Keep the deployments running: Prefect's runner starts what is due, and herder starts what follows a change."""

import asyncio
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import httpx
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowFilter, FlowFilterName, FlowRunFilter
from prefect.client.schemas.objects import FlowRun
from prefect.runner import Runner
from prefect.schedules import Cron
from prefect.states import Crashed

from ..core.errors import UserError
from ..core.progress import announce
from ..core.storage import local_side
from .dashboard.backfill import backfill
from .dashboard.cancelling import mark_cancelled
from .dashboard.notifying import load_block
from .dashboard.runs import UNFINISHED, close_killed_runs
from .deployment import Deployment, stopping
from .following import followed
from .history import read_runs
from .orchestration import connected

POLL_SECONDS = 2
LOOK_SECONDS = 5
BACKFILLED_RUNS = 50


@dataclass
class Scheduler:
    root: Path
    deployments: list[Deployment]
    own_server: bool
    ids: dict[UUID, Deployment] = field(default_factory=dict)
    followed: dict[UUID, str | None] = field(default_factory=dict)
    """What each deployment's last run was started for."""
    shown: set[str] = field(default_factory=set)
    """The ids of the finished runs that the dashboard has."""

    def run(self, url: str, ready: Callable[[dict[str, Any]], None]) -> None:
        with connected(url) as client:
            # Our own server stops with us, and the runs that fall due meanwhile are made up at the next start.
            runner = Runner("herder", POLL_SECONDS, POLL_SECONDS, pause_on_shutdown=not self.own_server)
            self.ids = {deploy(runner, deployment): deployment for deployment in self.deployments}
            if self.own_server:
                self.tidy(client)
            recipes = {own.name: dict(own.recipe.schedule) | dict(own.recipe.follow) for own in self.deployments}
            with stopping_on_signals(runner):
                ready({"dashboard": url.removesuffix("/api") if self.own_server else None, "recipes": recipes})
                asyncio.run(self.keep_going(runner, client))

    def tidy(self, client: SyncPrefectClient) -> None:
        """What the last `herder serve` left: runs that ended with it, and recipes that nothing would now run."""
        for deployment in client.read_deployments(flow_filter=FlowFilter(name=FlowFilterName(any_=["recipe"]))):
            for run in open_runs(client, deployment.id):
                if run.state_type != "SCHEDULED":
                    client.set_flow_run_state(run.id, Crashed(message="`herder serve` was killed."), force=True)
            if deployment.id not in self.ids:
                client.pause_deployment(deployment.id)

    async def keep_going(self, runner: Runner, client: SyncPrefectClient) -> None:
        running = asyncio.create_task(runner.start())
        await asyncio.sleep(0)  # The runner has now put in a handler of its own.
        signal.signal(signal.SIGTERM, partial(stop, runner))
        while not running.done():
            with suppress(httpx.HTTPError):  # If the server stays away, the runner ends.
                await asyncio.to_thread(self.look_around, client)
            await asyncio.wait([running], timeout=LOOK_SECONDS)
        if error := running.exception():
            raise UserError("Prefect's server has stopped answering. Finished work is kept.") from error

    def look_around(self, client: SyncPrefectClient) -> None:
        for number, deployment in self.ids.items():
            runs = open_runs(client, number)
            name_upcoming(client, deployment, runs)
            if not any(run.state_type != "SCHEDULED" or not run.auto_scheduled for run in runs):
                self.follow(client, number, deployment)
        ended = [record for record in read_runs(local_side(self.root), self.shown) if record["state"] != "running"]
        close_killed_runs(client, ended)
        for record in ended[-BACKFILLED_RUNS:]:
            backfill(client, record)
            if record["state"] == "cancelled":
                mark_cancelled(client, record["id"])
        self.shown |= {record["id"] for record in ended}

    def follow(self, client: SyncPrefectClient, number: UUID, deployment: Deployment) -> None:
        """It looks at what is there and not for events, so it misses nothing that came during a run or a stop."""
        try:
            key = followed(deployment.recipe.follow, self.followed.get(number))
        except (UserError, OSError) as error:
            key = str(error)  # A run then meets the same error, and reports it once.
        if key and key != self.followed.get(number):
            client.create_flow_run_from_deployment(number, name=deployment.name)
        self.followed[number] = key


def stop(runner: Runner, *_: object) -> None:
    if not stopping.is_set():
        stopping.set()
        runner.handle_sigterm()


@contextmanager
def stopping_on_signals(runner: Runner) -> Iterator[None]:
    heeded = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As it is under nohup.
        heeded.append(signal.SIGHUP)
    stopping.clear()
    usual = {kind: signal.signal(kind, partial(stop, runner)) for kind in heeded}
    try:
        yield
    finally:
        for kind, handler in usual.items():
            signal.signal(kind, handler)


def deploy(runner: Runner, deployment: Deployment) -> UUID:
    schedule = deployment.recipe.schedule
    for name in deployment.recipe.notify:
        try:
            load_block(name)
        except UserError as error:
            announce(deployment.name, f"cannot notify yet. {error}")
    try:
        schedules = [Cron(schedule.cron, timezone=schedule.timezone or "UTC")] if schedule.cron else []
        return runner.add_flow(deployment.as_flow(), deployment.name, schedules=schedules)  # type: ignore[return-value]
    except ValueError as error:
        raise UserError(f"Prefect cannot deploy {deployment.path}: {error}") from None


def open_runs(client: SyncPrefectClient, deployment: UUID) -> list[FlowRun]:
    wanted = {"deployment_id": {"any_": [deployment]}, "state": {"type": {"any_": [*UNFINISHED, "SCHEDULED"]}}}
    return client.read_flow_runs(flow_run_filter=FlowRunFilter.model_validate(wanted))


def name_upcoming(client: SyncPrefectClient, deployment: Deployment, runs: list[FlowRun]) -> None:
    """Prefect calls them after animals."""
    for run in runs:
        if run.auto_scheduled and run.expected_start_time and not run.name.startswith(deployment.name):
            due = run.expected_start_time.astimezone(ZoneInfo(deployment.recipe.schedule.timezone or "UTC"))
            client.update_flow_run(run.id, name=f"{deployment.name} · {due:%a %Y-%m-%d %H:%M}")
