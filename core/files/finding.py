"""From what a user names as input to a list of distinct files."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..errors import UserError
from .access import File
from .formats import ending_of
from .listings import listed_files
from .remote import path_of, redact
from .search import search


def find_files(patterns: Sequence[str]) -> list[File]:
    """The files of each pattern in turn, sorted by name, each once."""
    files: dict[str, File] = {}
    for number, pattern in enumerate(patterns):
        if not (found := search(pattern)):
            raise UserError(f"{redact(pattern)} matches no file.")
        for match in found:
            # A listing that merely lies in a folder must not start the download of a whole crawl.
            for file in listed_files(match) if match.named and ending_of(match.name) == "paths" else [match]:
                file = replace(file, origin=number)
                files.setdefault(file.path if "://" in file.path else os.path.realpath(file.path), file)
    return _named_apart(list(files.values()))


def _named_apart(files: list[File]) -> list[File]:
    """Put folders before the names that several files share, since ids are made from names."""
    while shared := {name for name, count in Counter(file.name for file in files).items() if count > 1}:
        for index, file in enumerate(files):
            if file.name in shared:
                parts = path_of(file.path).split("/") if "://" in file.path else Path(file.path).parts[1:]
                depth = file.name.count("/") + 2
                files[index] = replace(file, name=f"{parts[-depth] if depth <= len(parts) else index}/{file.name}")
    return files
