"""A job calls one function on many shards. Each leaves a receipt, which is its result, its progress and its resume."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass, field, replace
from importlib import import_module
from itertools import compress
from pathlib import Path
from typing import Any

from ..core.artifacts import Artifact, Draft, Outcome, Step
from ..core.errors import UserError
from ..core.files import File
from ..core.progress import announce, counting, listeners, log
from ..core.storage import file_names, file_sizes, is_remote, read_each, read_json, remove_folder
from ..core.workspace import Workspace
from .engine.runners import DaskRunner, OtherRunner, WorkersDied, prepare, start_runner
from .engine.worker import Attempt, herder_version
from .in_process import InProcess, is_small, unpacked_bytes

# Longer than it takes to replace a worker that has a nanny.
DESERTED_SECONDS = 5
LOGGED_ELEMENTS = 100


@dataclass
class Jobs:
    """The jobs of one stage."""

    workspace: Workspace
    draft: Draft
    seconds: float = 0.0
    """The time that workers have spent on elements, without what they loaded."""
    stored: int = 0
    """The bytes of the artifacts that they have made for single shards."""
    small: bool = False
    """Whether the work is not worth starting workers for."""

    def expect(self, sizes: Iterable[float]) -> None:
        """Be told the bytes of each part of the stage's work."""
        self.small = is_small(self.workspace.engine, sizes)
        if not self.small:
            prepare(self.workspace.engine)

    def runner(self) -> DaskRunner | OtherRunner | InProcess:
        if self.small and not self.workspace.is_serving(start_runner):
            return InProcess()
        prepare(self.workspace.engine)
        return self.workspace.service(start_runner)

    def run[Element](self, title: str, function: Callable[[Element], Any], descriptors: Sequence[Element]) -> list[Any]:
        """An element that kills workers is named by its `title`, if it has one."""
        version = herder_version() if self.workspace.engine.elsewhere else None
        attempt = Attempt(function, self.draft.path, title, version)
        attempt.failure.unlink(missing_ok=True)
        if file_names(attempt.marks):  # A process died in this job, and only workers can show if a part killed it.
            self.small = False
        remove_folder(attempt.marks)
        done = standing_receipts(attempt)
        if waiting := [element for element in enumerate(descriptors) if f"{element[0]}.json" not in done]:
            Watch(title, attempt, descriptors, self.runner()).run(waiting)
        if attempt.failure.exists():
            raise UserError(read_json(attempt.failure))
        receipts = read_each(read_json, [attempt.receipts / f"{number}.json" for number in range(len(descriptors))])
        self.seconds += sum(receipt["seconds"] for receipt in receipts)
        self.stored += sum(receipt["bytes"] for receipt in receipts)
        return [receipt["result"] for receipt in receipts]

    def share(self, file: File) -> File:
        """The file, where every worker can reach it."""
        return replace(file, path=self.workspace.share(file.path, file.fingerprint))


def standing_receipts(attempt: Attempt) -> set[str]:
    """An earlier attempt's receipt is void if a file that came with it has been lost or cut since."""

    def stands(receipt: Path) -> bool:
        with suppress(ValueError):
            if read_json(receipt).get("files", {}).items() <= sizes.items():
                return True
        receipt.unlink()
        return False

    names = file_names(attempt.receipts)
    sizes = file_sizes(attempt.draft) if names else {}
    standing = set(compress(names, read_each(stands, [attempt.receipts / name for name in names])))
    if len(standing) < len(names):
        announce(attempt.title, f"the files of {len(names) - len(standing):,} part(s) are damaged, and are made again")
    return standing


@dataclass
class Watch:
    """Runs a job, shows its progress, and notices a shard that kills every worker it meets."""

    title: str
    attempt: Attempt
    descriptors: Sequence[Any]
    runner: DaskRunner | OtherRunner | InProcess
    unlogged: set[str] = field(default_factory=set)
    logged: int = 0

    def run(self, waiting: list[tuple[int, Any]]) -> None:
        self.unlogged = {f"{number}.json" for number, _ in waiting}
        over = threading.Event()
        watcher = threading.Thread(target=self.watch, args=(over,), daemon=True)
        watcher.start()
        try:
            self.runner.run(self.attempt, waiting)
        except (WorkersDied, CancelledError):
            pass
        finally:
            over.set()
            watcher.join()
        if self.take_receipts() < len(self.descriptors) and not self.attempt.failure.exists():
            raise UserError(self.stopped())

    def take_receipts(self) -> int:
        """Pass on what workers have logged, and say how many elements are done."""
        done = file_names(self.attempt.receipts)
        new = [name for name in done if name in self.unlogged] if listeners else []
        self.unlogged.difference_update(new)
        for name, receipt in zip(new, read_each(read_json, [self.attempt.receipts / n for n in new]), strict=True):
            where = f"worker {receipt['worker']}, {self.title}, {self.name_of(int(name.partition('.')[0]))}"
            for level, line in receipt["log"]:
                log(f"{where}: {line}", level)
            if self.logged < LOGGED_ELEMENTS:
                log(f"{where}: {receipt['seconds']:.2f} s", logging.DEBUG)
            self.logged += 1
        return len(done)

    def name_of(self, number: int) -> str:
        return getattr(self.descriptors[number], "title", f"part {number}")

    def watch(self, over: threading.Event) -> None:
        update, manned = counting(self.title, len(self.descriptors)), time.monotonic()
        pause, said = (2 if is_remote(self.attempt.folder) else 0.25) + len(self.descriptors) / 10_000, False
        while not over.wait(pause):
            update(self.take_receipts())
            if self.runner.workers():
                manned, said = time.monotonic(), False
            elif time.monotonic() - manned > DESERTED_SECONDS and not said:
                deaths, names = self.deadliest()
                if deaths > 1:
                    return self.runner.cancel()
                announce(self.title, "is waiting for a worker" + (f". One died on {names}" if deaths else ""))
                said = True

    def deadliest(self) -> tuple[int, str]:
        """The most workers that any element has outlived, and the elements that have."""
        done = {name.partition(".")[0] for name in file_names(self.attempt.receipts)}
        begun = Counter(name.partition("-")[0] for name in file_names(self.attempt.marks))
        deaths = {int(number): count for number, count in begun.items() if number not in done}
        most = max(deaths.values(), default=0)
        worst = [number for number in sorted(deaths) if deaths[number] == most]
        return most, " or ".join(map(self.name_of, worst[:5]))

    def stopped(self) -> str:
        deaths, names = self.deadliest()
        if deaths < 2:
            return f'The cluster stopped during "{self.title}". The same command goes on from here.'
        return (
            f'{deaths} workers died on {names}, in the job "{self.title}". They may have run out of memory. '
            "Give each more, or leave that input out. Finished work is kept."
        )


def with_jobs(workspace: Workspace, title: str, step: Step, run: Callable[[Jobs], Outcome]) -> Artifact:
    """Build a stage whose work is spread over workers."""

    def work(draft: Draft) -> Outcome:
        outcome = run(jobs := Jobs(workspace, draft))
        return outcome | {"timing": {"worker_seconds": round(jobs.seconds, 3), "worker_bytes": jobs.stored}}

    return workspace.build(title, step, work, spread=True)


def over_shards(
    workspace: Workspace, title: str, step: Step, module: str, earlier: Artifact, *arguments: Any
) -> Artifact:
    """Build a stage by a module whose `run` takes the jobs, the shards as `earlier` left them, and the arguments."""

    def run(jobs: Jobs) -> Outcome:
        from .shards import shards_of

        shards = shards_of(workspace.artifacts, earlier)
        jobs.expect(unpacked_bytes(shard.folder / "text.parquet") for shard in shards)
        return import_module(module, __package__).run(jobs, shards, *arguments)

    return with_jobs(workspace, title, step, run)
