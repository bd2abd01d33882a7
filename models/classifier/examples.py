"""The examples that a classifier learns from: texts with classes or with scores."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

from ...core.artifacts import Outcome, digest
from ...core.documents import tally
from ...core.errors import UserError
from ...core.files import File
from ...core.jsonl import write_jsonl
from ...core.recipe.classifiers import Examples
from ...core.records import read_records

FILE = "examples.jsonl"
POSITIVE = ("high", "yes", "true", "positive", "1")
FEWEST, MOST_CLASSES = 10, 1000
KEPT_CHARACTERS = 50_000


def find_column(row: dict[str, Any], names: Sequence[str], place: str, setting: str) -> str:
    present = {name.strip().lower(): name for name in row}
    if found := next((present[name.lower()] for name in names if name.lower() in present), None):
        return found
    wanted = " or ".join(f'"{name}"' for name in names)
    raise UserError(f"{place}: {wanted} is missing. This row has: {', '.join(row)}. Set classifier.data.{setting}.")


def labelled_rows(files: Sequence[File], config: Examples, limit: int | None) -> Iterator[tuple[str, str, dict]]:
    """Each row with its place, and with the name of the column to learn, which the first row settles."""
    wanted = [config.column] if config.column else ["score", "label"]
    for place, row in islice(chain.from_iterable(map(read_records, files)), limit):
        text = find_column(row, [config.text_column], place, "text_column")
        column = find_column(row, wanted, place, "column")
        if not isinstance(row[text], str | None) or isinstance(row[column], list | dict):
            raise UserError(f'{place}: "{text}" should be text, and "{column}" one number or one class.')
        wanted = [column.strip().lower()]
        yield place, wanted[0], {"text": row[text], "target": row[column], "by": row.get("labelled_by")}


def as_number(value: Any) -> float | None:
    try:
        return None if isinstance(value, bool) or not math.isfinite(float(value)) else float(value)
    except (TypeError, ValueError):
        return None


def as_class(value: Any) -> str:
    name = str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()
    return name.lower() if name.lower() in ("true", "false") else name


def from_files(files: Sequence[File], config: Examples, limit: int | None, folder: Path) -> Outcome:
    rows, places, dropped, column = [], [], Counter[str](), ""
    for place, column, row in labelled_rows(files, config, limit):  # noqa: B007
        if row["target"] is None or as_class(row["target"]).lower() in ("", "nan"):
            dropped["no_label"] += 1
        else:
            rows.append(row)
            places.append(place)
    # One number makes it a column of scores, so that "2,5" further down is an error and not a class.
    numbers = [as_number(row["target"]) for row in rows]
    numeric = column == "score" or (column != "label" and any(number is not None for number in numbers))
    scores = config.task == "scores" or (config.task == "auto" and numeric)
    for place, row, number in zip(places, rows, numbers, strict=True):
        if scores and number is None:
            raise UserError(
                f'{place}: "{column}" is {str(row["target"])[:40]!r}, which is not a number such as 2.5. '
                "If the column holds classes, set classifier.data.task=classes."
            )
        row["target"] = number if scores else as_class(row["target"])
    return store(rows, scores, config.positive, dropped, folder)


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
