"""A recipe as a Prefect deployment, and one run of it."""

import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from prefect import Flow, get_client, tags
from prefect.context import FlowRunContext
from prefect.states import Completed, State

from ..core.artifacts import digest
from ..core.errors import UserError
from ..core.progress import announce
from ..core.recipe.load import load_recipe
from ..core.recipe.schema import Recipe
from ..core.storage import local_side, locked, place
from .dashboard.notifying import notify
from .dashboard.runs import tag_of
from .history import RunRecord
from .job import begin, recipe_name, recorded
from .orchestration import conduct, literal
from .tables import version_line
from .versions.release import NotYet

stopping = threading.Event()
"""Set in `herder serve` once it is told to stop. A run that ends then has not failed."""


@dataclass(frozen=True)
class Deployment:
    """Each run reads the recipe anew, in a process of its own. The dashboard cannot name another file."""

    path: Path
    workspace: str
    overrides: Sequence[str | dict[str, Any]]
    recipe: Recipe
    """As it was when it was deployed."""

    @property
    def name(self) -> str:
        return recipe_name(self.path)

    def as_flow(self) -> Flow:
        def recipe(settings: list[str] = [], limit: int | None = None) -> State:  # noqa: B006
            """Run the recipe. What is cached is not done again.

            Args:
                settings: Changes for this run, each as key=value, such as posttrain.rounds=7.
                limit: A trial on the corpus's first records. It publishes nothing.
            """
            return self.run(settings, limit)

        return Flow(
            recipe,
            flow_run_name=literal(self.name),
            persist_result=False,
            on_failure=[self.tell],
            on_crashed=[self.tell],
        )

    def tell(self, flow: Flow, flow_run: Any, state: State) -> None:
        if not stopping.is_set():
            cause = (state.message or "").removeprefix("Flow run encountered an exception: ")
            cause = cause.removeprefix("UserError: ")
            announce(self.name, f"failed: {cause}")
            notify(self.blocks(), self.name, cause)

    def blocks(self) -> Sequence[str]:
        try:
            return load_recipe(self.path, self.overrides).notify
        except UserError:  # That may be the very failure to report.
            return self.recipe.notify

    def run(self, settings: list[str], limit: int | None) -> State:
        # Ctrl-C on the terminal is then for `herder serve` alone, which cancels its runs.
        os.setpgid(0, 0)
        context = FlowRunContext.get()
        assert context and context.flow_run
        turn: FileLock = locked(local_side(place(self.workspace)) / "runs" / f"{digest(self.name)}.turn")
        try:
            turn.acquire(blocking=False)
        except Timeout:
            if context.flow_run.auto_scheduled:
                return Completed(name="Skipped", message="The run before this one is still going.")
        try:
            state = self.build(context.flow_run, settings, limit)
        finally:
            turn.release()
        announce(self.name, state.message or "completed")
        return state

    def build(self, flow_run: Any, settings: list[str], limit: int | None) -> State:
        root = place(self.workspace)
        record = RunRecord(local_side(root), recipe_name(self.path, trial=bool(limit)))
        # Retry uses a flow run again, and how the earlier attempt ended must not be laid on this one.
        others = [tag for tag in flow_run.tags if not tag.startswith(tag_of(""))]
        with get_client(sync_client=True) as client, tags(tag_of(record.id)):
            client.update_flow_run(flow_run.id, tags=[*others, tag_of(record.id)])
            with recorded(root, record) as out:
                recipe = load_recipe(self.path, [*self.overrides, *settings]).as_trial(limit)
                try:
                    with begin(recipe, root, record, out) as job:
                        version = conduct(job, client).get("version")
                except NotYet as reason:
                    return Completed(name="Skipped", message=str(reason))
        if version and version["new"]:
            return Completed(name="Published", message=version_line(version))
        return Completed(name="NothingNew", message="Nothing is new.") if job.cached else Completed()
