"""A user's own filter or scorer: one function, whose answers are stored like any other score."""

import inspect
import math
import numbers
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pyarrow as pa

from ...core.artifacts import Draft, Outcome, Step
from ...core.documents import Counts
from ...core.errors import UserError
from ...core.inputs import Function, find_function
from ...core.recipe.filters import Filter
from ...core.storage import local_copy
from ..engine.worker import loading
from ..jobs import Jobs
from ..shards import Ledger, Shard, conclude
from ..text.cut import remaining
from .thresholds import groups_of

ANSWERS = pa.schema({"score": pa.float64(), "reason": pa.string()})
LABELS = ("language", "domain")
# The function's score takes its name, which must not be that of a column that later steps read.
TAKEN = ("id", "url", "date", "source", "text", "spans", "quality", "topic", "signature", "redactions")


@lru_cache(16)
@loading()
def load(location: str, key: str) -> Callable[..., Any]:
    source, _, attribute = location.rpartition(":")
    function = find_function(f"{local_copy(source)}:{attribute}" if "://" in source else location)
    if function.key != key:
        raise UserError(f"{source} is not the same on a worker as where the command began. Run it again.")
    return function.call


@dataclass
class OwnFilter:
    config: Filter
    location: str
    key: str

    @property
    def name(self) -> str:
        return self.location.rpartition(":")[2]

    def ask(self, function: Callable[..., Any], document: dict[str, Any], wants: list[str]) -> tuple[Any, Any]:
        try:
            answer = function(*(document.get(name, document if len(wants) == 1 else None) for name in wants))
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            where = f"{frame.filename.rpartition('/')[2]}, line {frame.lineno}"
            raise UserError(
                f"The filter {self.name} failed on {document['id']} of {document['source']}. "
                f"{where}: {type(error).__name__}: {error}"
            ) from None
        if isinstance(answer, bool | np.bool_):
            return float(answer), None if answer else self.name
        if isinstance(answer, numbers.Real):
            return None if math.isnan(answer) else float(answer), None
        if answer is None or isinstance(answer, str):
            return None, answer or None
        raise UserError(
            f"The filter {self.name} gave a {type(answer).__name__} for {document['id']}. "
            "It should give True or False, a number, a reason to drop, or None."
        )

    def answers(self, ledger: Ledger, wanted: np.ndarray) -> pa.Table:
        function, found = load(self.location, self.key), []
        parameters = inspect.signature(function).parameters.values()
        wants = [own.name for own in parameters if own.default is own.empty and own.kind <= own.POSITIONAL_OR_KEYWORD]
        for rows, batch in remaining(ledger, wanted):
            labels = pa.table({name: ledger[name].take(rows) for name in LABELS}).to_pylist()
            for document, own in zip(batch.to_pylist(), labels, strict=True):
                found.append(self.ask(function, document | own, wants))
        return pa.table([[score for score, _ in found], [reason for _, reason in found]], ANSWERS)

    def apply(self, ledger: Ledger) -> None:
        if self.name in ledger.columns or self.name in TAKEN:
            raise UserError(f'corpus.filters: there is already a column "{self.name}". Give the function another name.')
        versions = ledger.versions(ledger.alive, *LABELS)
        step = Step("own-scores", 1, inputs={"function": self.key})
        answers = ledger.shard.row_scores(step, versions, partial(self.answers, ledger))
        ledger.record(pa.table({self.name: answers["score"]}))
        for reason in answers["reason"].drop_null().unique().to_pylist():
            ledger.drop(answers["reason"].to_numpy() == reason, reason, f"the filter {self.name} said so")
        for side in ("min", "max"):
            limits = np.full(ledger.shard.rows, np.nan)
            for group in groups_of(ledger):
                own = self.config.languages.get(group.language), self.config.domains.get(group.domain)  # type: ignore[call-overload]
                bounds = next((given for given in own if given and side in given.model_fields_set), self.config)
                limits[group.rows] = getattr(bounds, side)
            ledger.drop_beyond(self.name, limits, side == "min", self.name)


def filter_shard(filters: list[OwnFilter], draft: Draft, shard: Shard) -> Counts:
    ledger = shard.ledger()
    for own in filters:
        own.apply(ledger)
    return ledger.save(draft)


def run(jobs: Jobs, shards: list[Shard], configs: tuple[Filter, ...], functions: list[Function]) -> Outcome:
    jobs.small = False  # Nothing is known of how long a user's function takes, or of what it loads.
    filters = []
    for config, function in zip(configs, functions, strict=True):
        source, _, name = (config.function or "").rpartition(":")
        source = jobs.workspace.share(source, function.key) if source.endswith(".py") else source
        filters.append(OwnFilter(config, f"{source}:{name}", function.key))
    counts = jobs.run("shards", partial(filter_shard, filters, jobs.draft), shards)
    return {"counts": conclude(jobs.draft, "your filters", shards, counts), "columns": [own.name for own in filters]}
