"""Tell the files that are whole from those that are still being written."""

import math
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from ...core.files import File
from ...core.progress import announce

# What crawlers, browsers and copying tools call a file until it is whole.
UNFINISHED = (".open", ".part", ".partial", ".tmp", ".crdownload", ".download", ".filepart")


def stamp(path: str) -> tuple[int, float] | None:
    try:
        return (status := os.stat(path)).st_size, status.st_mtime
    except FileNotFoundError:
        return None


def open_for_writing() -> set[str]:
    """By the processes of this machine that we may look at. It finds a download that has stalled."""
    paths = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            paths |= {file.path for file in process.open_files() if getattr(file, "mode", "r") != "r"}
    return paths


def still_arriving(files: Sequence[File], settle_seconds: float) -> list[File]:
    """It waits until a file that has just changed has had time to change again.

    An object store shows only whole files, so remote ones never wait.
    """
    stamps = {file: stamp(file.path) for file in files if "://" not in file.path}
    if not stamps:
        return []
    newest = max((own[1] for own in stamps.values() if own), default=0)
    if (wait := min(settle_seconds, newest + settle_seconds - time.time())) > 0:
        announce("new files", f"waiting {math.ceil(wait)} s, to see whether any is still being written")
        time.sleep(wait)
    writing = open_for_writing()
    return [
        file
        for file, before in stamps.items()
        if file.path.lower().endswith(UNFINISHED)
        or not before
        or (before, before[0]) != (stamp(file.path), file.size)
        or str(Path(file.path).resolve()) in writing
    ]
