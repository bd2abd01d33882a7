"""What models and people have answered. It is not cache: it is only ever added to, and is found by content."""

import json
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .storage import copy_file, file_names, is_remote, local_side, make_folder


@dataclass(frozen=True)
class Answers:
    """One answerer's. Each run appends to a file of its own, so runs can share the folder."""

    folder: Path

    def known(self) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for folder in dict.fromkeys([self.folder, local_side(self.folder)]):
            for name in file_names(folder):
                for line in (folder / name).read_bytes().splitlines():
                    with suppress(ValueError):  # A crash may have torn the last line.
                        entry = json.loads(line)
                        found.setdefault(entry["key"], entry["answer"])
        return found

    @contextmanager
    def adding(self) -> Iterator[Callable[[str, Any], None]]:
        make_folder(local := local_side(self.folder))
        try:
            with (local / f"{secrets.token_hex(8)}.jsonl").open("a", encoding="utf-8") as file:
                yield lambda key, answer: print(json.dumps({"key": key, "answer": answer}), file=file, flush=True)
        finally:
            if is_remote(self.folder):
                for name in set(file_names(local)) - set(file_names(self.folder)):
                    copy_file(local / name, self.folder / name)
