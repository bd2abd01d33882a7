"""A fastText classifier's score for each document."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...core.artifacts import Draft, Outcome, Step
from ...core.documents import Counts
from ...core.errors import UserError
from ...core.files import File
from ...core.recipe.classifiers import Quality
from ..filters.fasttext_models import load_fasttext
from ..filters.language import ENGLISH
from ..jobs import Jobs
from ..shards import Shard, conclude, content_key
from ..text.cut import cut_lines

SAMPLE_CHARACTERS = 4000
PUNCTUATION = str.maketrans(dict.fromkeys('\n.,;:!?()[]"“”', " "))


def plain_words(texts: pa.Array | pa.ChunkedArray) -> list[str]:
    """Text as herder's own model was trained on it."""
    start = pc.utf8_lower(pc.utf8_slice_codeunits(texts, 0, SAMPLE_CHARACTERS))
    return [text.translate(PUNCTUATION) for text in start.to_pylist()]


def score_shard(config: Quality, model: File, draft: Draft, shard: Shard) -> tuple[Counts, float, int]:
    ledger = shard.ledger()
    wanted = ledger.alive
    if not config.model:
        wanted = wanted & np.isin(ledger.array("language"), ENGLISH) & (ledger.array("domain") != "code")

    def compute() -> pa.Table:
        classifier, scores = load_fasttext(model, shard.artifacts), np.full(shard.rows, np.nan, np.float32)
        if config.label not in classifier.labels:
            labels = ", ".join(classifier.labels[:20])
            raise UserError(f"{model.name} has no {config.label}. Set corpus.quality.label to one of: {labels}.")
        for rows, batch in shard.batches("text"):
            texts = cut_lines(batch, ledger["removed_lines"][rows])["text"].filter(wanted[rows])
            lines = pc.replace_substring(texts, "\n", " ").to_pylist() if config.model else plain_words(texts)
            found = zip(*classifier.predict(lines, k=-1), strict=True)
            scores[rows][wanted[rows]] = [dict(zip(*one, strict=True)).get(config.label, 0) for one in found]
        return pa.table({"quality": pa.array(np.minimum(scores, 1), from_pandas=True)})

    inputs = {"model": model.fingerprint, "rows": content_key(wanted, ledger["removed_lines"])}
    ledger.record(shard.scores(Step("qualities", 1, {"label": config.label, "own": not config.model}, inputs), compute))
    scores = ledger.array("quality")
    ledger.drop(scores < config.threshold, "low_quality")
    return ledger.save(draft), float(np.nansum(scores)), int(wanted.sum())


def run(jobs: Jobs, shards: list[Shard], config: Quality, model: File) -> Outcome:
    counts, sums, scored = zip(
        *jobs.run("shards", partial(score_shard, config, model, jobs.draft), shards), strict=True
    )
    metrics = {"scored": sum(scored), "mean": sum(sums) / sum(scored) if sum(scored) else None}
    return {
        "counts": conclude(jobs.draft, "the quality threshold", shards, counts),
        "metrics": metrics,
        "columns": ["quality"],
    }
