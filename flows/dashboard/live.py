"""What the dashboard shows of a run while it goes on: its progress, its log and its tables."""

import contextvars
import json
import logging
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from uuid import UUID

from prefect import get_run_logger
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import ArtifactCreate, ArtifactUpdate
from prefect.runtime import flow_run, task_run

from ...core import progress
from ..history import RunRecord
from ..tables import Table

SHOWN_SECONDS, LOGGED_SECONDS = 3, 10


def as_text(text: str) -> str:
    """Prefect shows a description as Markdown, with its HTML."""
    return re.sub(r"[^\w\s]|_", lambda found: f"&#{ord(found[0])};", " ".join(text.split()))


class Place:
    """The flow run or task run in which this was made. It can be written to from any thread."""

    def __init__(self, client: SyncPrefectClient) -> None:
        self.client, self.logger, self.context = client, get_run_logger(), contextvars.copy_context()
        self.flow_run, self.task_run = flow_run.id, task_run.id
        self.began = time.monotonic()
        self.artifacts: dict[str, UUID] = {}

    def log(self, level: int, line: str) -> None:
        self.context.copy().run(self.logger.log, level, "%s", line)

    def show(self, name: str, kind: str, data: object, description: str, key: str | None = None) -> None:
        """A second artifact of a name takes the place of the first."""
        if name in self.artifacts:
            self.client.update_artifact(
                self.artifacts[name], ArtifactUpdate(data=data, description=as_text(description))
            )
            return
        where = {"flow_run_id": self.flow_run, "task_run_id": self.task_run}
        artifact = ArtifactCreate(type=kind, key=key, data=data, description=as_text(description), **where)
        self.artifacts[name] = self.client.create_artifact(artifact).id


@dataclass
class Live:
    run: Place
    record: RunRecord
    planned: int
    """Steps. There may be a few more or fewer, since later rounds depend on earlier ones."""
    step: Place | None = None
    shown: float = 0
    logged: tuple[float, str] = (0, "")

    @contextmanager
    def listening(self) -> Iterator[None]:
        progress.listeners.append(self.log)
        try:
            yield
        finally:
            progress.listeners.remove(self.log)

    @contextmanager
    def in_step(self) -> Iterator[None]:
        self.step = step = Place(self.run.client)
        try:
            yield
        finally:
            self.step = None
        if step.artifacts:
            step.show("progress", "progress", 100, "Done")

    def log(self, level: int, line: str) -> None:
        """A flow run's page does not show the logs of its subflows, so the whole run gets all but the details too."""
        if step := self.step:
            step.log(max(level, logging.INFO), line)
        if level > logging.DEBUG and not (step and step.flow_run == self.run.flow_run):
            self.run.log(level, line)

    def tick(self) -> None:
        now, step = time.monotonic(), self.step
        if now - self.shown < SHOWN_SECONDS or not step or not (standing := progress.standing()):
            return
        self.shown, number = now, len(self.record.values["steps"])
        self.record.update(progress=standing.text)
        share = min(1, (number - 1 + standing.share) / self.planned)
        self.show_progress(share, f"Step {number} of {max(number, self.planned)}. {standing.text}")
        if now - step.began > SHOWN_SECONDS:
            step.show("progress", "progress", round(100 * standing.share, 1), standing.text)
        if now - self.logged[0] > LOGGED_SECONDS and standing.share and standing.text != self.logged[1]:
            self.logged = now, standing.text
            self.log(logging.INFO, standing.text)

    def show_progress(self, share: float, text: str) -> None:
        self.run.show("progress", "progress", round(100 * share, 1), text, self.key("progress"))

    def show_table(self, name: str, table: Table) -> None:
        columns = [column.lstrip(">").replace("-\n", "-").replace("\n", " ") for column in table.columns]
        cells = ([f"{cell:,}" if isinstance(cell, int) else cell or "" for cell in row] for row in table.rows)
        rows = [dict(zip(columns, row, strict=True)) for row in cells]
        self.run.show(name, "table", json.dumps(rows), table.title, self.key(name))

    def key(self, name: str) -> str:
        """The page of artifacts lists the latest of each key."""
        return re.sub(r"[^a-z0-9]+", "-", f"{self.record.name}-{name}".lower()).strip("-")
