"""Each document's language, from a sample of its prose, and its domain, from its structure."""

from collections import Counter
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ...core.artifacts import Draft, Outcome, Step
from ...core.documents import Counts, Kind
from ...core.errors import UserError
from ...core.files import File
from ...core.recipe.corpus import Language
from ..jobs import Jobs
from ..shards import Shard, conclude
from ..text.segment import buffers, flat_spans
from .fasttext_models import LABEL, load_fasttext

CODE = "code"
ENGLISH = ("en", "eng_latn")
WINDOWS, WINDOW_BYTES = 4, 256
SOURCE_SHARE, CODE_SHARE = 0.8, 0.3
MATH_FORMULAS, MATH_SHARE = 3, 0.03
SCORES = pa.schema({"language": pa.string(), "language_score": pa.float32(), "domain": pa.string()})

Identify = Callable[[str], tuple[str, float]]


@cache
def py3langid() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


def identifier(model: File | None, artifacts: Path) -> tuple[Identify, list[str]]:
    """A function from text to its language and score, and the languages that it knows."""
    if not model:
        return py3langid().classify, py3langid().labels
    loaded = load_fasttext(model, artifacts)

    def identify(text: str) -> tuple[str, float]:
        [labels], [scores] = loaded.predict([text.replace("\n", " ")])
        return (labels[0].removeprefix(LABEL).lower(), min(1.0, float(scores[0]))) if labels else ("und", 0.0)

    return identify, [label.removeprefix(LABEL).lower() for label in loaded.labels]


def sample(prose: np.ndarray) -> str:
    """Windows spread over the text, since it may open with a menu or an abstract in another language."""
    if len(prose) <= WINDOWS * WINDOW_BYTES:
        return prose.tobytes().decode(errors="ignore")
    starts = [(2 * window + 1) * len(prose) // (2 * WINDOWS) - WINDOW_BYTES // 2 for window in range(WINDOWS)]
    return " ".join(prose[start : start + WINDOW_BYTES].tobytes().decode(errors="ignore") for start in starts)


def classify(batch: pa.Table, identify: Identify) -> pa.Table:
    data, offsets = buffers(batch["text"])
    rows, starts, ends, kinds = flat_spans(batch["spans"])
    code, formulas = (
        np.bincount(rows, (ends - starts) * (kinds == kind), len(batch)) / np.maximum(1, np.diff(offsets))
        for kind in (Kind.CODE, Kind.FORMULA)
    )
    math = (np.bincount(rows, kinds == Kind.FORMULA, len(batch)) >= MATH_FORMULAS) & (formulas >= MATH_SHARE)
    prose = np.ones(len(data), bool)
    for row, start, end in zip(*(part[kinds != Kind.TABLE].tolist() for part in (rows, starts, ends)), strict=True):
        prose[offsets[row] + start : offsets[row] + end] = False
    found = []
    for row, own in enumerate(map(slice, offsets[:-1], offsets[1:])):
        language, score = (CODE, 1.0) if code[row] >= SOURCE_SHARE else identify(sample(data[own][prose[own]]))
        by_language = "general" if language in ENGLISH else "multilingual"
        found.append((language, score, "code" if code[row] >= CODE_SHARE else "math" if math[row] else by_language))
    return pa.table(list(map(list, zip(*found, strict=True))), SCORES)


def label_shard(
    config: Language, model: File | None, key: str, draft: Draft, shard: Shard
) -> tuple[Counts, dict[str, int]]:
    def compute() -> pa.Table:
        identify, _ = identifier(model, shard.artifacts)
        return pa.concat_tables(
            [SCORES.empty_table(), *(classify(b, identify) for _, b in shard.batches("text", "spans"))]
        )

    if config.keep and not shard.number:
        _, known = identifier(model, shard.artifacts)
        if unknown := [name for name in config.keep if name not in {*known, CODE}]:
            raise UserError(
                f"The language identifier has no {', '.join(unknown)}. It knows: {' '.join(sorted(known))}."
            )
    ledger = shard.ledger()
    ledger.record(shard.scores(Step("languages", 1, inputs={"model": key}), compute))
    languages = ledger.array("language")
    if config.keep:
        ledger.drop(~np.isin(languages, [*config.keep, CODE]), "other_language")
    ledger.drop(ledger.array("language_score") < config.min_score, "uncertain_language")
    return ledger.save(draft), Counter(languages.tolist())


def run(jobs: Jobs, shards: list[Shard], config: Language, model: File | None, key: str) -> Outcome:
    counts, found = zip(*jobs.run("shards", partial(label_shard, config, model, key, jobs.draft), shards), strict=True)
    languages = dict(sum(map(Counter, found), Counter[str]()).most_common())
    seen = [f"The languages found are: {', '.join(list(languages)[:20])}."]
    return {
        "counts": conclude(jobs.draft, "the language filter", shards, counts, seen),
        "metrics": {"languages": languages},
    }
