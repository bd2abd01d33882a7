"""Tables, numbers and paths on the terminal."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from ..core.secrecy import scrub

console = Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 120)


def printable(text: str) -> str:
    """Crawled names and model output must not be able to drive the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", text)


def say(text: str = "") -> None:
    console.print(printable(text), soft_wrap=True)


def table(title: str, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """A column whose name starts with > is set to the right."""
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name in columns:
        grid.add_column(name.lstrip(">"), justify="right" if name.startswith(">") else "left", overflow="fold")
    for row in rows:
        grid.add_row(*(f"{cell:,}" if isinstance(cell, int) else printable(cell or "") for cell in row))
    console.print(f"\n{title}", style="bold")
    console.print(grid)


def nearby(path: Path | str) -> str:
    if "://" in str(path):
        return scrub(str(path))
    return os.path.relpath(path) if Path(path).absolute().is_relative_to(Path.cwd()) else str(path)


def command(*words: Path | str) -> str:
    """Something to type, which works whether or not herder is on the PATH."""
    program = "herder" if shutil.which("herder") or Path(sys.argv[0]).stem != "herder" else nearby(sys.argv[0])
    return shlex.join([program, *(nearby(word) if isinstance(word, Path) else word for word in words)])
