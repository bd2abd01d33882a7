"""Progress on stderr: bars on a terminal, and plain lines in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeRemainingColumn

LOG_SECONDS = 30

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


@dataclass
class Bar:
    title: str
    display: Progress
    task: TaskID


bars: list[Bar] = []


def announce(title: str, outcome: str) -> None:
    console.print(f"{title:<44} {outcome}")


@contextmanager
def working_on(title: str) -> Iterator[None]:
    """Show a pulsing bar, which `counting` fills in once the size of the work is known."""
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    note = TextColumn("{task.fields[note]}", markup=False)
    display = Progress(
        *columns, note, console=console, transient=True, refresh_per_second=4, disable=not console.is_terminal
    )
    bars.append(Bar(title, display, display.add_task(title, total=None, note="")))
    try:
        with display:
            yield
    finally:
        bars.pop()


def counting(what: str, total: int) -> Callable[..., None]:
    """Return a function that takes how many are done, and perhaps a note."""
    if not bars:
        return lambda *_: None
    bar, logged = bars[-1], time.monotonic()
    bar.display.reset(bar.task, total=total, description=f"{bar.title}: {what}", note="")

    def update(done: int, note: str = "") -> None:
        nonlocal logged
        bar.display.update(bar.task, completed=done, note=note)
        if not console.is_terminal and time.monotonic() - logged > LOG_SECONDS:
            logged = time.monotonic()
            announce(bar.title, f"{what}: {done:,} of {total:,} {note}".rstrip())

    return update
