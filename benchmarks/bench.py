"""What a case of `everything.py` is given, and what it gives back."""

import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from commands import HERDER, measured

SIZES = ("small", "usual", "tenfold")


class Run(NamedTuple):
    input: str
    """As the table shows it, such as "200 pages"."""
    command: list[object]
    """It runs in a new, empty folder, so `--out out` has nothing cached."""


@dataclass(frozen=True)
class Bench:
    data: Path
    """The folder of public data sets."""
    inputs: Path
    """Where made inputs are kept from case to case."""
    folder: Path
    """Where the command will run."""
    size: str

    def pick[T](self, small: T, usual: T, tenfold: T) -> T:
        return (small, usual, tenfold)[SIZES.index(self.size)]

    def once(self, name: str, make: Callable[[Path], object]) -> Path:
        """An input that cases share. `make` writes a file or a folder at the path that it is given."""
        path, mark = self.inputs / name, self.inputs / f"{name}.made"
        if not mark.exists():
            shutil.rmtree(path, ignore_errors=True)
            make(path)
            mark.touch()
        return path

    def output(self, name: str, *arguments: object) -> Path:
        """The `--out` of a command that is not timed, as an input that cases share."""
        return self.once(name, lambda out: measured(HERDER, *arguments, "--out", out, cwd=self.inputs))

    def script(self, source: str, *arguments: object) -> list[object]:
        """The command that runs this Python as a user's own file."""
        (self.folder / "script.py").write_text(source)
        return [sys.executable, "script.py", *arguments]


Case = Callable[[Bench], Run | None]
"""It prepares, untimed, and says what to time. None means that there is no input of that size."""
