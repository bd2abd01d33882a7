"""A table of training runs, as programs and people write it."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...core.documents import Counts, tally
from ...core.errors import UserError
from ...core.recipe.fields import read_count

MAX_RUNS = 10_000
SIZES = ("flops", "params", "tokens")
SMALLEST, LARGEST = 1e3, 1e40
SYNONYMS = {"compute": "flops", "parameters": "params", "val_loss": "loss", "validation_loss": "loss"}
MISSING = {"", "nan", "inf", "infinity", "n/a", "na", "#n/a", "null", "none", "-"}
# Digits in groups of three, in the English way and in the continental way.
COMMAS, POINTS = (
    re.compile(r"[1-9]\d{0,2}(,\d{3})+(\.\d*)?"),
    re.compile(r"[1-9]\d{0,2}(\.\d{3})+(\.\d{3}|,\d*)"),
)
SCORE = re.compile(r"(?:(.+)_)?(nll|accuracy)")


@dataclass(frozen=True)
class Scores:
    """A benchmark's results, one for each row of the table, and NaN where there is none."""

    nll: np.ndarray
    accuracy: np.ndarray


@dataclass(frozen=True)
class Runs:
    flops: np.ndarray
    params: np.ndarray
    tokens: np.ndarray
    loss: np.ndarray
    rows: np.ndarray
    """Each run's place among the table's rows."""
    benchmarks: dict[str, Scores]
    counts: Counts

    @property
    def cost(self) -> float:
        """FLOPs for each parameter and token. It is 6, unless the table has all three and counts in another way."""
        largest = self.params.argmax()
        return float(self.flops[largest] / self.params[largest] / self.tokens[largest])


def column_name(header: str) -> str:
    name = re.sub(r"\s+", "_", header.strip().lower())
    return SYNONYMS.get(name, name)


def read_number(value: Any, name: str, place: str) -> float:
    """NaN for a cell with no number. A loss has no thousands, so a comma in one can only be a decimal comma."""
    text = "" if value is None else re.sub(r"[\s_'’]", "", str(value))
    if text.lower() in MISSING:
        return math.nan
    if name in SIZES and COMMAS.fullmatch(text):
        text = text.replace(",", "")
    elif name in SIZES and POINTS.fullmatch(text):
        text = text.replace(".", "")
    elif name in SIZES and re.fullmatch(r"[1-9]\d{0,2},\d{3}[KMBT]", text, re.IGNORECASE):
        raise UserError(f'{place}: the comma of "{value}" may mark decimals or thousands. Write {name} without it.')
    percent = name.endswith("accuracy") and text.endswith("%")
    try:
        number = float(read_count(text[: -1 if percent else None].replace(",", "."))) / (100 if percent else 1)
    except ValueError:
        raise UserError(f'{place}: {name} should be a number, and is "{str(value)[:40]}".') from None
    if name in SIZES and not SMALLEST <= number <= LARGEST:
        raise UserError(f"{place}: {name} is {value}. Give the whole count, from 1000 to 1e40, as in 1.5e9 or 1.5B.")
    if name.endswith("accuracy") and not 0 <= number <= 100:
        raise UserError(f"{place}: {name} is {value}, which is neither a share nor a percentage.")
    if not name.endswith("accuracy") and not 0 < number <= LARGEST:
        raise UserError(f"{place}: {name} should be above 0, and is {value}.")
    return number


def read_run(place: str, record: dict[str, Any]) -> dict[str, float]:
    run: dict[str, float] = {}
    for header, value in record.items():
        if (name := column_name(header)) in run:
            raise UserError(f"{place}: two columns give {name}. Rename one.")
        if name in ("loss", *SIZES) or SCORE.fullmatch(name):
            run[name] = read_number(value, name, place)
    known = {name: number for name, number in run.items() if not math.isnan(number)}
    if "loss" in known and sum(name in known for name in SIZES) < 2:
        given = ", ".join(header for header in record if column_name(header) in known)
        raise UserError(
            f"{place}: a run needs two of flops, params and tokens. This row gives {given}, "
            f"and its columns are: {', '.join(record)}."
        )
    return known


def read_runs(name: str, records: Iterable[tuple[str, dict[str, Any]]], drop_highest: int = 0) -> Runs:
    """`records` have their places. A row with no loss is no run, but its benchmarks' results still count."""
    table: list[dict[str, float]] = []
    headers: dict[str, Any] = {}
    for place, record in records:
        if len(table) == MAX_RUNS:
            raise UserError(f"{name} has more than {MAX_RUNS:,} rows, which is the limit. Give a row for each run.")
        table.append(read_run(place, record))
        headers |= record

    def column(name: str) -> np.ndarray:
        return np.array([run.get(name, math.nan) for run in table])

    flops, params, tokens, loss = map(column, (*SIZES, "loss"))
    if not (finished := int(np.isfinite(loss).sum())):
        raise UserError(f"{name} has no run with a loss." + f" Its columns are: {', '.join(headers)}." * bool(table))
    if drop_highest >= finished:
        raise UserError(f"{name} has {finished} runs, so none is left without the {drop_highest} of highest loss.")
    flops = np.where(np.isnan(flops), 6 * params * tokens, flops)
    params = np.where(np.isnan(params), flops / 6 / tokens, params)
    tokens = np.where(np.isnan(tokens), flops / 6 / params, tokens)
    # Sorted, so that the order of the rows does not change the bootstrap.
    rows = np.lexsort((tokens, flops, loss))[: finished - drop_highest]
    benchmarks = {}
    for match in filter(None, map(SCORE.fullmatch, map(column_name, headers))):
        if match[2] == "nll":
            accuracy = column(match[0].removesuffix("nll") + "accuracy")
            scale = 100 if (accuracy > 1).any() else 1
            benchmarks[match[1] or "benchmark"] = Scores(column(match[0]), accuracy / scale)
    dropped = Counter(no_loss=len(table) - finished, highest_loss=drop_highest)
    return Runs(flops[rows], params[rows], tokens[rows], loss[rows], rows, benchmarks, tally(len(rows), dropped))
