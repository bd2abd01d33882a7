"""The errors that are shown without a traceback."""

import errno
import os
import re
import shlex
import shutil
import tempfile
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .secrecy import scrub

# Rust, C++, SQLite and other processes pass on the system's words, but not its error.
NO_ROOM = re.compile("|".join([os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT), "database or disk is full"]))
# A failed write may have given back a little.
FULL_BYTES = 1 << 20


class UserError(Exception):
    """Something that the user can mend. The message names the place, the cause and the way out."""

    def __init__(self, *said: object) -> None:
        super().__init__(*(scrub(part) if isinstance(part, str) else part for part in said))


class DiskFull(UserError):
    pass


@contextmanager
def plain_errors(workspace: Path | None = None, out: Path | None = None) -> Iterator[None]:
    """Tell a full disk as such, whichever library met it, and let no error carry a secret."""
    try:
        yield
    except DiskFull:
        raise
    except Exception as error:
        told = "".join(traceback.format_exception(error))
        folders = [folder for folder in (workspace, out) if isinstance(folder, Path)]
        # A `UserError` may be quoting a server, whose disk is not ours.
        if (NO_ROOM.search(told) and not isinstance(error, UserError)) or any(map(is_full, folders)):
            raise DiskFull(full_disk(error, folders)) from None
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


def full_disk(error: Exception, folders: list[Path]) -> str:
    """Most libraries do not say which file they were writing, so the fullest of our disks is named."""
    failed = getattr(error, "filename", None)
    if isinstance(failed, str) and not any(Path(failed).is_relative_to(folder) for folder in folders):
        fullest = Path(failed).parent
    else:
        fullest = min([*folders, Path(tempfile.tempdir or ".").absolute()], key=free_bytes)
    collected = [folder for folder in folders if (folder / "artifacts").is_dir()]
    how = f", perhaps with `herder gc --workspace {shlex.quote(str(collected[0]))}`" if collected else ""
    return f"The disk that holds {fullest} is full. Finished work is kept: make room{how}, and run the command again."
