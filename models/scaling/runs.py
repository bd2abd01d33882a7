"""A table of training runs, as programs and people write it."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ...core.documents import Counts, tally
from ...core.errors import UserError
from ...core.recipe.fields import read_count
from ...core.records.cells import NO_NUMBER, snake_case

MAX_RUNS = 10_000
SIZES = ("flops", "params", "tokens")
SMALLEST, LARGEST = 1e3, 1e40
SYNONYMS = {"compute": "flops", "parameters": "params", "val_loss": "loss", "validation_loss": "loss"}
# These stand in only where the table has no column of the proper name.
STAND_INS = {
    "loss": ("eval_loss", "valid_loss", "final_loss"),
    "flops": ("flop", "training_flops", "training_flop", "total_flos"),
    "params": ("n_params", "num_params", "num_parameters", "model_size"),
    "tokens": ("n_tokens", "num_tokens", "train_tokens", "training_tokens", "total_tokens"),
}
UNITS = {"k": 1e3, "thousand": 1e3, "m": 1e6, "million": 1e6, "b": 1e9, "billion": 1e9, "t": 1e12, "trillion": 1e12}
WITH_UNIT = re.compile(r"(.+?)_?[(\[](?:in_)?(.+?)s?[)\]]")
MISSING = {*NO_NUMBER, "inf", "infinity"}
SUMMARIES = ("total", "totals", "grand_total", "sum", "average", "mean")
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


class Column(NamedTuple):
    name: str
    unit: float = 1


@lru_cache(256)
def column_of(header: str) -> Column:
    """`Params (M)` counts millions. A column in a unit that is not known keeps it in its name, and so is not read."""
    name, unit = re.sub(r"[\s/]+", "_", header.strip().lower()), 1.0
    if match := WITH_UNIT.fullmatch(name):
        if match[2] in UNITS:
            name, unit = match[1], UNITS[match[2]]
        elif match[2] in ("%", "nat"):
            name, unit = match[1], 0.01 if match[2] == "%" else 1
    return Column(SYNONYMS.get(name, name), unit)


def read_columns(headers: Iterable[str], place: str) -> dict[str, Column]:
    """Those that are read, by their headers."""
    columns = {header: column_of(header) for header in headers}
    plain = {column.name for column in columns.values() if column.unit == 1}
    columns = {header: own for header, own in columns.items() if own.unit == 1 or own.name not in plain}
    given = {column.name for column in columns.values()}
    proper = {other: name for name, others in STAND_INS.items() if name not in given for other in others}
    columns = {header: Column(proper.get(name, name), unit) for header, (name, unit) in columns.items()}
    columns = {header: own for header, own in columns.items() if own.name in STAND_INS or SCORE.fullmatch(own.name)}
    if twice := [name for name, times in Counter(name for name, _ in columns.values()).items() if times > 1]:
        raise UserError(f"{place}: two columns give {twice[0]}. Rename one.")
    return columns


def read_number(value: Any, name: str, place: str, unit: float = 1) -> float:
    """NaN for a cell with no number. A loss has no thousands, so a comma in one can only be a decimal comma."""
    text = "" if value is None else re.sub(r"[\s_'’]", "", str(value))
    text = re.sub(r"[x×*]10\^", "e", text)
    if text.lower() in MISSING:
        return math.nan
    if name in SIZES and re.fullmatch(r"[1-9]\d{0,2},\d{3}" + "[KMBT]" * (unit == 1), text, re.IGNORECASE):
        raise UserError(f'{place}: the comma of "{value}" may mark decimals or thousands. Write {name} without it.')
    if name in SIZES and COMMAS.fullmatch(text):
        text = text.replace(",", "")
    elif name in SIZES and POINTS.fullmatch(text):
        text = text.replace(".", "")
    percent = name.endswith("accuracy") and text.endswith("%")
    try:
        number = float(read_count(text[: -1 if percent else None].replace(",", ".")))
    except ValueError:
        raise UserError(f'{place}: {name} should be a number, and is "{str(value)[:40]}".') from None
    # A cell's own unit stands in place of its column's.
    number = number / 100 if percent else number * (1 if text[-1].isalpha() else unit)
    if name in SIZES and not SMALLEST <= number <= LARGEST:
        raise UserError(f"{place}: {name} is {value}. Give the whole count, from 1000 to 1e40, as in 1.5e9 or 1.5B.")
    if name.endswith("accuracy") and not 0 <= number <= 100:
        raise UserError(f"{place}: {name} is {value}, which is neither a share nor a percentage.")
    if not name.endswith("accuracy") and not 0 < number <= LARGEST:
        raise UserError(f"{place}: {name} should be above 0, and is {value}.")
    return number


def read_run(place: str, record: dict[str, Any]) -> dict[str, float]:
    columns = read_columns(record, place)
    run = {name: read_number(record[header], name, place, unit) for header, (name, unit) in columns.items()}
    known = {name: number for name, number in run.items() if not math.isnan(number)}
    if "loss" in known and sum(name in known for name in SIZES) < 2:
        given = ", ".join(header for header, column in columns.items() if column.name in known)
        raise UserError(
            f"{place}: a run needs two of flops, params and tokens. This row gives {given}, "
            f"and its columns are: {', '.join(record)}."
        )
    return known


def read_runs(name: str, records: Iterable[tuple[str, dict[str, Any]]], drop_highest: int = 0) -> Runs:
    """`records` have their places. A row with no loss is no run, but its benchmarks' results still count."""
    table: list[dict[str, float]] = []
    headers: dict[str, Any] = {}
    summaries = 0
    for place, record in records:
        if len(table) == MAX_RUNS:
            raise UserError(f"{name} has more than {MAX_RUNS:,} rows, which is the limit. Give a row for each run.")
        if snake_case(next(iter(record.values()), "")).rstrip(":") in SUMMARIES:
            summaries += 1
            table.append({})
        else:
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
    for match in filter(None, (SCORE.fullmatch(column_of(header).name) for header in headers)):
        if match[2] == "nll":
            accuracy = column(match[0].removesuffix("nll") + "accuracy")
            scale = 100 if (accuracy > 1).any() else 1
            benchmarks[match[1] or "benchmark"] = Scores(column(match[0]), accuracy / scale)
    dropped = Counter(no_loss=len(table) - finished - summaries, summary=summaries, highest_loss=drop_highest)
    return Runs(flops[rows], params[rows], tokens[rows], loss[rows], rows, benchmarks, tally(len(rows), dropped))
