"""What a classifier's judges make of one shard. Scores are stored, so this can be gone through again for nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...core.artifacts import Step
from ...core.lots import NONE_PASS, lots, rank_keys
from ...core.recipe.classifiers import OTHER
from ..filters.language import ENGLISH
from ..shards import Ledger
from ..text.cut import remaining
from .judges import Judge
from .models import Model

SCORES = pa.schema({"score": pa.float32(), "label": pa.string()})
BATCH = 2048


@dataclass
class Verdict:
    scores: np.ndarray
    """NaN where a row was not scored."""
    labels: np.ndarray
    ranked: np.ndarray
    """The rows that a top share is a share of: those scored, and below them, those that a cascade refused."""
    passed: np.ndarray

    @property
    def scored(self) -> np.ndarray:
        return ~np.isnan(self.scores)


@dataclass
class Hearing:
    role: str
    ledger: Ledger

    @cached_property
    def languages(self) -> np.ndarray:
        return self.ledger.array("language")

    @cached_property
    def lots(self) -> np.ndarray:
        return lots(self.ledger.shard.read("id")["id"].to_pylist())

    def each_language(self, rows: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
        return ((language, rows & (self.languages == language)) for language in sorted(set(self.languages[rows])))

    def keys(self, verdict: Verdict) -> np.ndarray:
        return rank_keys(np.nan_to_num(verdict.scores, nan=-np.inf), self.lots)

    def verdicts(self, judges: Sequence[Judge]) -> list[Verdict]:
        """A cascade passes on what it accepts, but for topics, what it is unsure of."""
        wanted, found = self.ledger.alive, []
        for judge in judges:
            found.append(verdict := self.score(judge, wanted))
            self.decide(judge, verdict)
            wanted = wanted & ~(verdict.passed if self.role == "topic" else verdict.scored & ~verdict.passed)
        return found

    def readable(self, judge: Judge, model: Model) -> np.ndarray:
        languages = [language for language, own in judge.models.items() if own == model]
        rows = self.ledger.alive if OTHER in languages else self.ledger.alive & np.isin(self.languages, languages)
        if judge.config.model:
            return rows
        return rows & np.isin(self.languages, ENGLISH) & (self.ledger.array("domain") != "code")

    def score(self, judge: Judge, wanted: np.ndarray) -> Verdict:
        nothing = np.zeros(len(wanted), bool)
        verdict = Verdict(np.full(len(wanted), np.nan, np.float32), np.full(len(wanted), None), nothing, nothing)
        for model in set(judge.models.values()):
            readable = self.readable(judge, model)
            verdict.ranked = verdict.ranked | readable & (wanted | (self.role != "topic"))
            if (rows := readable & wanted).any():
                settings = {"label": judge.config.label, "likeliest": self.role == "topic"}
                step, versions = Step("classified", 1, settings, {"model": model.key}), self.ledger.versions(rows)
                table = self.ledger.shard.row_scores(step, versions, partial(self.predict, judge, model)).filter(rows)
                verdict.scores[rows], verdict.labels[rows] = (column.to_numpy() for column in table.columns)
        return verdict

    def predict(self, judge: Judge, model: Model, wanted: np.ndarray) -> pa.Table:
        predictor, parts = model.load(self.ledger.shard.artifacts), []
        column = self.role != "topic" and model.column(predictor.labels, judge.config.label, f"{judge.setting}.label")
        for _, batch in remaining(self.ledger, wanted, "text"):
            texts = batch["text"]
            if model.characters:
                texts = pc.utf8_slice_codeunits(texts, 0, model.characters)
            for start in range(0, len(texts), BATCH):
                parts.append(predictor.predict(texts[start : start + BATCH].to_pylist()))
        found = np.concatenate(parts)
        if self.role == "topic":
            return pa.table([found.max(1), np.array(predictor.labels)[found.argmax(1)]], SCORES.names).cast(SCORES)
        return pa.table([found[:, column], pa.nulls(len(found))], SCORES.names).cast(SCORES)

    def decide(self, judge: Judge, verdict: Verdict) -> None:
        config, passed = judge.config, verdict.scored
        keys = self.keys(verdict) if judge.cutoffs else None
        for language, rows in self.each_language(verdict.scored):
            lowest = config.threshold.get(language, config.threshold.get(OTHER))
            if keys is not None and judge.top(language) is not None:
                passed[rows] &= keys[rows] >= np.uint64(judge.cutoffs.get(language, NONE_PASS))
            elif lowest is None and judge.column in ("code_score", "math_score"):
                lowest = np.mean((judge.models.get(language) or judge.models[OTHER]).notes.scale or 0.5).item()
            if lowest is not None:
                passed[rows] &= verdict.scores[rows] >= lowest
        verdict.passed = passed
