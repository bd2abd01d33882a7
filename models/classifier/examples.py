"""The examples that a classifier learns from: texts with classes or with scores."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from ...core.artifacts import Outcome, digest
from ...core.documents import tally
from ...core.errors import UserError
from ...core.files import File
from ...core.jsonl import write_jsonl
from ...core.recipe.classifiers import Examples
from ...core.records import read_records
from ...core.records.cells import NO_NUMBER, snake_case
from ...core.records.reading import tables_among

FILE = "examples.jsonl"
POSITIVE = ("high", "yes", "true", "positive", "1")
FEWEST, MOST_CLASSES = 10, 1000
KEPT_CHARACTERS = 50_000
# Before three digits, a comma may part thousands.
DECIMAL_COMMA = re.compile(r"-?\d+,(?!\d{3}$)\d+")


class Labelled(NamedTuple):
    place: str
    column: str
    text: str | None
    target: object
    by: object


def find_column(row: dict[str, Any], names: Sequence[str], place: str, setting: str) -> str:
    present = {snake_case(name): name for name in row}
    for name in map(snake_case, names):
        if name in present:
            return present[name]
    wanted = " or ".join(f'"{name}"' for name in names)
    raise UserError(f"{place}: {wanted} is missing. This row has: {', '.join(row)}. Set classifier.data.{setting}.")


def labelled_rows(files: Sequence[File], config: Examples, limit: int | None) -> Iterator[Labelled]:
    """The first row settles which column is learnt."""
    wanted = [config.column] if config.column else ["score", "label"]
    for place, row in islice(chain.from_iterable(map(read_records, tables_among(files))), limit):
        text = find_column(row, [config.text_column], place, "text_column")
        column = find_column(row, wanted, place, "column")
        if not isinstance(row[text], str | None) or isinstance(row[column], list | dict):
            raise UserError(f'{place}: "{text}" should be text, and "{column}" one number or one class.')
        wanted = [column.strip().lower()]
        yield Labelled(place, wanted[0], row[text], row[column], row.get("labelled_by"))


def as_number(value: object) -> float | None:
    text = str(value).strip()
    try:
        number = float(text.replace(",", ".") if DECIMAL_COMMA.fullmatch(text) else text)
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def as_class(value: object) -> str:
    """pandas writes whole numbers as 1.0 once a label is missing."""
    name = re.sub(r"^(-?\d+)\.0$", r"\1", unicodedata.normalize("NFC", str(value).strip()))
    return name.lower() if name.lower() in ("true", "false") else name


def as_classes(values: Sequence[object]) -> list[str]:
    """Names that differ only in case are one class, under its commonest spelling."""
    names, spellings = list(map(as_class, values)), dict[str, str]()
    for name, _ in Counter(names).most_common():
        spellings.setdefault(name.casefold(), name)
    return [spellings[name.casefold()] for name in names]


def as_score(labelled: Labelled) -> float:
    if (number := as_number(labelled.target)) is None:
        raise UserError(
            f'{labelled.place}: "{labelled.column}" is {str(labelled.target)[:40]!r}, which is not a number such as '
            "2.5. If the column holds classes, set classifier.data.task=classes."
        )
    return number


def holds_scores(rows: Sequence[Labelled], config: Examples) -> bool:
    """One number makes it a column of scores, so that a typing error further down is an error and not a class."""
    if config.task != "auto":
        return config.task == "scores"
    return any(row.column == "score" or (row.column != "label" and as_number(row.target) is not None) for row in rows)


def from_files(files: Sequence[File], config: Examples, limit: int | None, folder: Path) -> Outcome:
    read = list(labelled_rows(files, config, limit))
    scores = holds_scores(read, config)
    blanks = NO_NUMBER if scores else ("", "nan")
    labelled = [row for row in read if row.target is not None and str(row.target).strip().lower() not in blanks]
    targets = list(map(as_score, labelled)) if scores else as_classes([row.target for row in labelled])
    rows = [{"text": row.text, "target": own, "by": row.by} for row, own in zip(labelled, targets, strict=True)]
    return store(rows, scores, config.positive, Counter(no_label=len(read) - len(labelled)), folder)


def from_corpora(reference: Sequence[str], crawl: Sequence[str], folder: Path) -> Outcome:
    """As many of one as of the other, so that a score of a half means "no more like one than like the other"."""
    count = min(len(reference), len(crawl))
    sides = {"reference": reference, "crawl": crawl}
    rows = [{"text": text, "target": side, "by": None} for side, texts in sides.items() for text in texts[:count]]
    return store(rows, False, "reference", Counter(unmatched=len(reference) + len(crawl) - 2 * count), folder)


def store(rows: list[dict], scores: bool, positive: str | None, dropped: Counter[str], folder: Path) -> Outcome:
    """A text is kept once, so none is on both sides. Rows go by class and by hash, so every fold has its share."""
    distinct: dict[str, dict] = {}
    for row in rows:
        text = (row["text"] or "")[:KEPT_CHARACTERS]
        if not text.strip() or (key := digest(text.split())) in distinct:
            dropped["duplicate" if text.strip() else "no_text"] += 1
        else:
            distinct[key] = {"id": key, "text": text, "target": row["target"]}
    kept = sorted(distinct.values(), key=lambda row: ("" if scores else row["target"], row["id"]))
    targets, counts = Counter(row["target"] for row in kept), tally(len(kept), dropped)
    if len(kept) < FEWEST or len(targets) < 2:
        raise UserError(
            f"Training takes at least {FEWEST} examples and two different labels. Of {counts['read']:,} rows, "
            f"{len(kept):,} can be used, and their labels are: {', '.join(map(str, targets)) or 'none'}."
        )
    metrics: dict[str, Any] = {"task": "scores" if scores else "classes"}
    if scores:
        metrics["scale"] = [min(targets), max(targets)]
    else:
        if len(targets) > MOST_CLASSES:
            raise UserError(f"There are {len(targets):,} classes. If they are scores, set classifier.data.task=scores.")
        if positive and positive not in targets:
            raise UserError(f"classifier.data.positive is {positive}, but the classes are: {', '.join(targets)}.")
        positive = positive or next((name for name in targets if name.lower() in POSITIVE), None)
        metrics |= {"classes": dict(targets), "positive": positive}
    write_jsonl(folder / FILE, kept)
    return {"counts": counts, "metrics": metrics | {"model_labelled": sum(row["by"] == "model" for row in rows)}}
