"""Turn one split into `text.parquet` and `dropped.parquet`."""

import re
import tempfile
from collections import Counter
from pathlib import Path
from typing import TypedDict

from ...core.documents import Counts, Span, tally
from ...core.files.text import with_newlines
from ...core.recipe.reading import Extraction, Reading
from ..extract import Unparseable, extract_page, find_spans
from .items import Document, Drop, Notice, Page
from .splits import Split, read_split
from .writing import DROPS, DropWriter, TextWriter, open_parquet

MAX_NOTICES = 20


class SplitReport(TypedDict):
    counts: Counts
    damage: list[str]
    """One line each, which names the file, the place and the cause."""


class Notices:
    """The first of each fault in each file, and how often it came."""

    def __init__(self, split_name: str) -> None:
        self._overflow = Notice(split_name, "", "there are more faults than can be listed")
        self._first: dict[tuple[str, str], Notice] = {}
        self._times = Counter[Notice]()

    def add(self, notice: Notice) -> None:
        fault = (notice.file, re.sub(r"\d+", "", notice.cause))
        if len(self._first) < MAX_NOTICES:
            self._first.setdefault(fault, notice)
        self._times[self._first.get(fault, self._overflow)] += 1

    def lines(self) -> list[str]:
        return [str(notice) + (f" ({times:,} times)" if times > 1 else "") for notice, times in self._times.items()]


def extract_split(split: Split, reading: Reading, extraction: Extraction, folder: Path) -> SplitReport:
    kept, dropped, notices = 0, Counter[str](), Notices(split.title)
    with tempfile.TemporaryFile(dir=folder) as spool, open_parquet(folder / "dropped.parquet", DROPS) as drop_file:
        texts, drops = TextWriter(spool, split.title), DropWriter(drop_file)
        for item in read_split(split, reading):
            if isinstance(item, Document):
                try:
                    texts.add(item, *_text_of(item, extraction))
                    kept += 1
                except Unparseable as error:
                    item = Drop(item.id, item.url, error.reason)
            if isinstance(item, Drop):
                drops.add(item)
                dropped[item.reason] += 1
            elif isinstance(item, Notice):
                notices.add(item)
        drops.flush()
        texts.write(folder / "text.parquet")
    return {"counts": tally(kept, dropped), "damage": notices.lines()}


def _text_of(document: Document, extraction: Extraction) -> tuple[str, list[Span]]:
    if isinstance(document.content, Page):
        text, spans = extract_page(*document.content, extraction)
    else:
        # Lines are compared across documents, so all must end alike.
        text = with_newlines(document.content)
        spans = find_spans(text, document.file_name)
    if not text or text.isspace():
        raise Unparseable("empty")
    return text, spans
