"""Where rounds leave pairs for people, and find their labels."""

import re
import time
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ..answers import Answers
from ..artifacts import digest
from ..dialogs import Row
from ..storage import local_side, read_json, write_json
from .pairs import Label
from .sheets import read_sheet, write_sheet

PAGE, FILE = "page", "file"


class Batch(NamedTuple):
    title: str
    pairs: list[Row]


@dataclass(frozen=True)
class Desk:
    root: Path
    """The workspace."""

    @property
    def folder(self) -> Path:
        return local_side(self.root) / "labelling"

    @property
    def store(self) -> Answers:
        return Answers(self.root / "answers" / "people")

    def post(self, batch: Batch, asker: str) -> Path:
        """It takes the place of that asker's last batch of this title. Return its spreadsheet."""
        write_json(self.folder / "batches" / f"{digest(asker, batch.title)}.json", batch._asdict())
        name = re.sub(r"\W+", "-", batch.title)
        sheet = self.folder / f"{name}-{digest(batch.pairs)[:8]}.csv"
        if not sheet.exists():  # Someone may have begun to fill it in.
            write_sheet(sheet, batch.pairs)
        return sheet

    def batches(self) -> list[Batch]:
        """Newest first."""
        paths = sorted(self.folder.glob("batches/[!.]*.json"), key=lambda path: -path.stat().st_mtime_ns)
        return [Batch(**read_json(path)) for path in paths]

    def labels(self, ways: Container[str] = (PAGE, FILE)) -> dict[str, Label]:
        """Each pair's latest, of those given in these ways. The earlier ones stay in the store."""
        entries = sorted(self.store.known().values(), key=lambda entry: entry["time"])
        return {entry["pair"]: Label(**entry["label"]) for entry in entries if entry["way"] in ways}

    @contextmanager
    def recording(self, way: str) -> Iterator[Callable[[str, Label], None]]:
        """Yield a function of a pair's id and its label."""
        with self.store.adding() as add:

            def record(pair: str, label: Label) -> None:
                entry = {"pair": pair, "label": label._asdict(), "way": way, "time": time.time_ns()}
                add(digest(entry), entry)

            yield record

    def asked(self) -> set[str]:
        return {pair["id"] for batch in self.batches() for pair in batch.pairs}

    def take_sheet(self, name: str) -> int:
        """Store the labels of a filled-in file, and return how many it has.

        A row counts again only once it has changed, so an old file does not undo what was put right on the page.
        """
        labels, taken = read_sheet(name, self.asked() | set(self.labels())), self.labels([FILE])
        if changed := {pair: label for pair, label in labels.items() if taken.get(pair) != label}:
            with self.recording(FILE) as record:
                for pair, label in changed.items():
                    record(pair, label)
        return len(labels)
