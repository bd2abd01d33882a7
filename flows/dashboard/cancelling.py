"""The dashboard's Cancel. Prefect would signal only the flow's own process, and only that of a deployment."""

import os
import signal
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field

import psutil
from prefect.client.orchestration import SyncPrefectClient
from prefect.states import Cancelled, Cancelling

from ...core.progress import announce
from ..history import RunRecord
from .runs import UNFINISHED, close_run, flow_runs

GRACE_SECONDS = 3
STOPPED = 130


def descendants() -> set[psutil.Process]:
    return set(psutil.Process().children(recursive=True))


def mark_cancelled(client: SyncPrefectClient, run: str) -> None:
    """Prefect takes the interruption for a crash."""
    message = "Cancelled. The next run goes on from here."
    close_run(client, run, [*UNFINISHED, "CANCELLING", "CRASHED"], Cancelled(message=message))


@dataclass
class Cancellation:
    client: SyncPrefectClient
    record: RunRecord
    others: set[psutil.Process] = field(default_factory=descendants)
    """Those that were there before the run, such as Prefect's server."""
    children: set[psutil.Process] = field(default_factory=set)
    """They are noted as they come, since one whose parent has died can no longer be found."""
    asked: float | None = None

    def tick(self) -> None:
        self.children = {child for child in self.children if child.is_running()} | descendants() - self.others
        if self.asked is None:
            if self.notice():
                self.interrupt()
        elif time.monotonic() - self.asked > GRACE_SECONDS:
            self.give_up()

    def notice(self) -> bool:
        """Cancelling any part of a run stops all of it."""
        if self.asked is None and flow_runs(self.client, self.record.id, ["CANCELLING", "CANCELLED"]):
            self.asked = time.monotonic()
            self.record.update(cancelled=True)
            announce(self.record.name, "is cancelled")
        return self.asked is not None

    def interrupt(self) -> None:
        states = [*UNFINISHED, "CANCELLING", "CANCELLED"]
        served = [own for own in flow_runs(self.client, self.record.id, states) if own.deployment_id]
        if not served:
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
        elif served[0].state_type != "CANCELLING":  # Its runner then sends the signal.
            self.client.set_flow_run_state(served[0].id, Cancelling(), force=True)

    def give_up(self) -> None:
        """The main thread is deep in a library, or is waiting for a child. Every step survives being killed."""
        try:
            self.record.update(state="cancelled")
            mark_cancelled(self.client, self.record.id)
        finally:
            self.kill_children()
            os._exit(STOPPED)

    def kill_children(self) -> None:
        for child in self.children | descendants() - self.others:
            with suppress(psutil.Error):
                # That one frees the others' semaphores once we have ended.
                if "multiprocessing.resource_tracker" not in " ".join(child.cmdline()):
                    child.kill()
