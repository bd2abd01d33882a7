"""Answers on disk, each saved as it finishes, so that a stopped run loses none."""

import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ...core.dialogs import Row
from ..ranks import counting


def record(file: Path, answers: Iterable[tuple[int, list[Row]]], total: int) -> None:
    update = counting("prompts", total)
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("a", encoding="utf-8") as journal:
        for done, entry in enumerate(answers, 1):
            # The newline comes first, to close a line that a crash has torn.
            print("\n" + json.dumps(entry), end="", file=journal, flush=True)
            update(done)


def recall(journal: Path) -> dict[int, list[Row]]:
    done: dict[int, list[Row]] = {}
    for file in journal.glob("*.jsonl"):
        for line in file.read_bytes().splitlines():
            with suppress(ValueError):
                done.update([json.loads(line)])
    return done
