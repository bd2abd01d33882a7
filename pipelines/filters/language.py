"""Each document's language, from a sample of its prose, and its domain, from its structure."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...core.artifacts import Draft, Outcome, Step
from ...core.classifiers import LABEL
from ...core.documents import Counts, Kind, add_up
from ...core.errors import UserError
from ...core.files import File
from ...core.recipe.corpus import Language
from ..arrays import bounds_of, buffers, flat_spans
from ..jobs import Jobs
from ..shards import Shard, conclude
from . import langid
from .fasttext_models import load_fasttext
from .thresholds import ENGLISH

CODE = "code"
TECHNICAL = (Kind.CODE, Kind.FORMULA)
WINDOWS, WINDOW_BYTES = 4, 256
SOURCE_SHARE, CODE_SHARE = 0.8, 0.3
MATH_FORMULAS, MATH_SHARE = 3, 0.03
# Working that is written without TeX, as in 3 * 4 = 12 or y = 2 + x.
ARITHMETIC = (
    r"\d\)? ?[-+*/×÷^x] ?[$(]*\.?\d[\w.,%]*\)? ?=|[\w)] [-+*/×÷] [$(]*[\w.,]+\)? = |= [$(]*\d[\w.,]* [-+*/×÷] [$(]*\w"
)
BYTES_PER_SUM = 600
SCORES = pa.schema(
    {"language": pa.string(), "language_score": pa.float32(), "domain": pa.string(), "lines": pa.int32()}
)

Identify = Callable[[list[str]], tuple[Sequence[str], Any]]


def identifier(model: File | None, artifacts: Path) -> tuple[Identify, list[str]]:
    """A function from texts to their languages and scores, and the languages that it knows."""
    if not model:
        return langid.identify, langid.labels()
    loaded = load_fasttext(model, artifacts)

    def identify(texts: list[str]) -> tuple[list[str], list[float]]:
        labels, scores = loaded.predict([text.replace("\n", " ") for text in texts])
        names = [own[0].removeprefix(LABEL).lower() if own else "und" for own in labels]
        return names, [min(1.0, max(own, default=0.0)) for own in scores]

    return identify, [label.removeprefix(LABEL).lower() for label in loaded.labels]


def sample(prose: memoryview) -> str:
    """Windows spread over the text, since it may open with a menu or an abstract in another language."""
    if len(prose) <= WINDOWS * WINDOW_BYTES:
        return str(prose, errors="ignore")
    starts = [(2 * window + 1) * len(prose) // (2 * WINDOWS) - WINDOW_BYTES // 2 for window in range(WINDOWS)]
    return " ".join([str(prose[start : start + WINDOW_BYTES], errors="ignore") for start in starts])


def prose_samples(batch: pa.Table) -> list[str]:
    """Of each text without its code and formulas."""
    data, offsets = buffers(batch["text"])
    *spans, kinds = flat_spans(batch["spans"])
    rows, starts, ends = (part[kinds != Kind.TABLE] for part in spans)
    is_prose = np.ones(len(data), bool)
    for start, end in zip((offsets[rows] + starts).tolist(), (offsets[rows] + ends).tolist(), strict=True):
        is_prose[start:end] = False
    bounds, prose = offsets - bounds_of(np.bincount(rows, ends - starts, len(batch))), data[is_prose].data
    return [sample(prose[start:end]) for start, end in pairwise(bounds.tolist())]


def has_working(texts: pa.ChunkedArray) -> np.ndarray:
    data, offsets = buffers(texts)
    suspects = np.unique(np.searchsorted(offsets, np.flatnonzero(data == ord("=")), "right") - 1)
    sums = np.zeros(len(texts), np.int64)
    sums[suspects] = pc.count_substring_regex(texts.take(suspects), ARITHMETIC).to_numpy()
    return sums * BYTES_PER_SUM >= np.maximum(1, np.diff(offsets))


def classify(batch: pa.Table, identify: Identify) -> pa.Table:
    data, offsets = buffers(batch["text"])
    rows, starts, ends, kinds = flat_spans(batch["spans"])
    code, formulas = (np.bincount(rows, (ends - starts) * (kinds == kind), len(batch)) for kind in TECHNICAL)
    sizes = np.maximum(1, np.diff(offsets))
    found, scores = identify(prose_samples(batch))
    source = code >= SOURCE_SHARE * sizes
    languages = np.where(source, CODE, found)
    tex = (np.bincount(rows, kinds == Kind.FORMULA, len(batch)) >= MATH_FORMULAS) & (formulas >= MATH_SHARE * sizes)
    domains = {
        "code": code >= CODE_SHARE * sizes,
        "math": tex | has_working(batch["text"]),
        "general": np.isin(languages, ENGLISH),
    }
    columns = [languages, np.where(source, 1, scores), np.select(list(domains.values()), list(domains), "multilingual")]
    lines = np.diff(np.searchsorted(np.flatnonzero(data == 10), offsets)) + 1
    return pa.table([*columns, lines], SCORES.names).cast(SCORES)


def label_shard(
    config: Language, model: File | None, key: str, draft: Draft, shard: Shard
) -> tuple[Counts, dict[str, int], int]:
    def compute() -> pa.Table:
        identify, _ = identifier(model, shard.artifacts)
        parts = [classify(batch, identify) for _, batch in shard.batches("text", "spans")]
        return pa.concat_tables([SCORES.empty_table(), *parts])

    if config.keep and not shard.number:
        _, known = identifier(model, shard.artifacts)
        if unknown := [name for name in config.keep if name not in {*known, CODE}]:
            raise UserError(
                f"The language identifier has no {', '.join(unknown)}. It knows: {' '.join(sorted(known))}."
            )
    ledger = shard.ledger()
    ledger.record(shard.scores(Step("languages", 2, inputs={"model": key}), compute))
    languages = ledger.array("language")
    if config.keep:
        others = ~np.isin(languages, [*config.keep, CODE])
        ledger.drop(others, "other_language", f"the languages kept are {', '.join(config.keep)}")
    ledger.drop_beyond("language_score", np.full(shard.rows, config.min_score), True, "uncertain_language")
    return ledger.save(draft), Counter(languages.tolist()), int(ledger.array("lines")[ledger.alive].sum())


def run(jobs: Jobs, shards: list[Shard], config: Language, model: File | None, key: str) -> Outcome:
    model = model and jobs.share(model)
    parts = jobs.run("shards", partial(label_shard, config, model, key, jobs.draft), shards)
    counts, found, lines = zip(*parts, strict=True)
    languages = dict(add_up(found).most_common())
    seen = [f"The languages found are: {', '.join(list(languages)[:20])}."]
    return {
        "counts": conclude(jobs.draft, "the language filter", shards, counts, seen),
        "metrics": {"languages": languages, "lines": sum(lines)},
        "columns": ["language", "language_score", "domain"],
    }
