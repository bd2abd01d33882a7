"""The errors that are shown without a traceback."""

import errno
import os
import shlex
import shutil
import tempfile
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .secrecy import scrub

# Rust, C++ and other processes pass on the system's words, but not its error. SQLite and NumPy have their own.
NO_ROOM = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT), "database or disk is full", "Not enough free space")
# A failed write may have given back a little.
FULL_BYTES = 1 << 20


class UserError(Exception):
    """Something that the user can mend. The message names the place, the cause and the way out."""

    def __init__(self, *said: object) -> None:
        super().__init__(*(scrub(part) if isinstance(part, str) else part for part in said))


class DiskFull(UserError):
    pass


@contextmanager
def plain_errors(workspace: Path | None = None, *others: Path | None) -> Iterator[None]:
    """Tell a full disk as such, whichever library met it, and let no error carry a secret.

    `others` are more folders that the work writes to.
    """
    try:
        yield
    except DiskFull:
        raise
    except Exception as error:
        told = "".join(traceback.format_exception(error))
        folders = [folder for folder in (workspace, *others) if isinstance(folder, Path)]
        # A `UserError` may be quoting a server, whose disk is not ours.
        said = not isinstance(error, UserError) and any(words in told for words in NO_ROOM)
        if said or any(map(is_full, folders)):
            raise DiskFull(full_disk(error, folders, workspace)) from None
        if not isinstance(error, UserError) and scrub(told) != told:
            raise RuntimeError(f"With its secrets left out, the error was:\n{scrub(told)}") from None
        raise


def free_bytes(folder: Path) -> float:
    """Some network disks give no size at all."""
    with suppress(OSError):
        disk = shutil.disk_usage(next(own for own in (folder, *folder.parents) if own.exists()))
        if disk.total:
            return disk.free
    return float("inf")


def is_full(folder: Path) -> bool:
    return free_bytes(folder) < FULL_BYTES


def full_disk(error: Exception, folders: list[Path], workspace: Path | None) -> str:
    """Most libraries do not say which file they were writing, so the fullest of our disks is named."""
    failed = getattr(error, "filename", None)
    if isinstance(failed, str) and not any(Path(failed).is_relative_to(folder) for folder in folders):
        fullest = Path(failed).parent
    else:
        fullest = min([*folders, Path(tempfile.tempdir or ".").absolute()], key=free_bytes)
    how = f", perhaps with `herder gc --workspace {shlex.quote(str(workspace))}`" if workspace else ""
    return f"The disk that holds {fullest} is full. Finished work is kept: make room{how}, and run the command again."
