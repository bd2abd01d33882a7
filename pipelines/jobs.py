"""A job calls one function on many shards. Each leaves a receipt, which is its result, its progress and its resume."""

import os
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

from ..core.artifacts import Artifact, Draft, Outcome, read_json, write_json
from ..core.errors import UserError
from ..core.progress import counting
from ..core.workspace import Workspace
from .engine import local_cluster, run_pipeline

Element = TypeVar("Element")


def attempt(function: Callable[[Any], Any], receipts: Path, element: tuple[int, Any]) -> int:
    """A user's error travels as a file, since runners wrap exceptions. It also ends the job early."""
    number, descriptor = element
    receipt, failure = receipts / f"{number}.json", receipts.with_suffix(".failure")
    if not (receipt.exists() or failure.exists()):
        try:
            write_json(receipt, function(descriptor))
        except UserError as error:
            write_json(failure, str(error))
    return number


@dataclass
class Jobs:
    """The jobs of one stage."""

    workspace: Workspace
    draft: Draft

    def run(self, title: str, function: Callable[[Element], Any], descriptors: Sequence[Element]) -> list[Any]:
        receipts = self.draft.scratch / "receipts" / title
        receipts.mkdir(parents=True, exist_ok=True)
        failure = receipts.with_suffix(".failure")
        failure.unlink(missing_ok=True)
        update, over = counting(title, len(descriptors)), threading.Event()

        def watch() -> None:
            while not over.wait(0.25 + len(descriptors) / 10_000):
                update(sum(not name.startswith(".") for name in os.listdir(receipts)))

        waiting = [element for element in enumerate(descriptors) if not (receipts / f"{element[0]}.json").exists()]
        if waiting:
            watcher = threading.Thread(target=watch, daemon=True)
            watcher.start()
            try:
                run_pipeline(self.workspace.service(local_cluster), partial(attempt, function, receipts), waiting)
            finally:
                over.set()
                watcher.join()
        if failure.exists():
            raise UserError(read_json(failure))
        return [read_json(receipts / f"{number}.json") for number in range(len(descriptors))]


def over_shards(workspace: Workspace, module: str, earlier: Artifact, *arguments: Any) -> Callable[[Draft], Outcome]:
    """The work of a module whose `run` takes the shards as the stage before left them."""

    def work(draft: Draft) -> Outcome:
        from .shards import shards_of

        run = import_module(module, __package__).run
        return run(Jobs(workspace, draft), shards_of(workspace.artifacts, earlier), *arguments)

    return work
