"""Progress on stderr, as bars on a terminal and plain lines in a file, and for whoever else listens."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeRemainingColumn

from .secrecy import scrub

LOG_SECONDS = 30

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


@dataclass
class Bar:
    title: str
    display: Progress
    task: TaskID


class Standing(NamedTuple):
    """How far the present step has got."""

    text: str
    share: float


bars: list[Bar] = []
listeners: list[Callable[[int, str], None]] = []
"""Each is given every announcement and every line for the log, with its level."""


def log(line: str, level: int = logging.INFO) -> None:
    """For the dashboard. It would crowd the terminal."""
    for listener in listeners:
        listener(level, scrub(line))


def announce(title: str, outcome: str) -> None:
    console.print(scrub(f"{title:<44} {outcome}"))
    log(f"{title.strip()}: {outcome}")


def standing() -> Standing | None:
    """It may be asked from any thread."""
    for bar in bars[-1:]:
        if not (task := bar.display.tasks[0]).total:
            return Standing(bar.title, 0)
        text = f"{task.description} {task.completed:,} of {task.total:,} {task.fields['note']}"
        return Standing(text.rstrip(), task.completed / task.total)
    return None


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
            console.print(f"{bar.title:<44} {what}: {done:,} of {total:,} {note}".rstrip())

    return update
