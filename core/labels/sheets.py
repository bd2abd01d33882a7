"""Pairs as a spreadsheet, and the labels in one that has been filled in."""

import csv
import re
from collections.abc import Container, Sequence
from pathlib import Path

from ..errors import UserError
from ..inputs import find_file
from ..messages import BadLayout, Row
from ..records import read_records
from ..records.cells import snake_case
from ..storage import atomically
from ..tool_messages import transcript
from .pairs import Label, read_label

# A spreadsheet runs a cell that starts so as a formula, unless an apostrophe stands first.
FORMULA = r"(?=\s*[=+\-@])"


def write_sheet(path: Path, pairs: Sequence[Row]) -> None:
    # Without the BOM, Excel does not take the file for UTF-8.
    with atomically(path) as partial, partial.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        sheet = csv.writer(file)
        sheet.writerow(["id", "prompt", "a", "b", *Label._fields])
        for pair in pairs:
            texts = (re.sub(f"^{FORMULA}", "'", text) for text in (transcript(pair["prompt"]), pair["a"], pair["b"]))
            sheet.writerow([pair["id"], *texts, *[""] * len(Label._fields)])


def read_sheet(name: str, known: Container[str]) -> dict[str, Label]:
    """The rows that are filled in, by the pair's id. Any table will do."""
    labels: dict[str, Label] = {}
    seen: set[str] = set()
    for place, row in read_records(file := find_file(name)):
        values = {snake_case(column): value for column, value in row.items()}
        seen.update(values)
        if not any(str(values.get(column) or "").strip() for column in Label._fields):
            continue
        values["edited"] = re.sub(f"^'{FORMULA}", "", str(values.get("edited") or ""))
        try:
            if (pair := str(values.get("id") or "").strip().lower()) not in known:
                raise BadLayout(f'"id" is {pair[:40]!r}, which is not that of a pair that a round has asked about.')
            if labels.setdefault(pair, label := read_label(values)) != label:
                raise BadLayout(f"an earlier row gives {pair} another label.")
        except BadLayout as error:
            raise UserError(f"{place}: {error}") from None
    for column in ("id", "choice"):
        if column not in seen:
            raise UserError(f'{file.name} has no column "{column}". It has: {", ".join(sorted(seen)) or "nothing"}.')
    return labels
