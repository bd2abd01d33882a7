"""The JSONL files that stages pass to each other."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from .storage import atomically


def write_jsonl(path: Path, rows: Iterable[dict[str, Any]]) -> None:
    # A lone surrogate, which JSON inputs can hold, is no text to any tokenizer.
    with atomically(path) as partial, partial.open("w", encoding="utf-8", errors="replace", newline="\n") as file:
        file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def read_jsonl(*paths: Path | str) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = []
    for path in paths:
        with open(path, "rb") as file:
            rows += map(json.loads, file)
    return rows
