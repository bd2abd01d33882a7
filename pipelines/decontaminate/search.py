"""The stage that looks for benchmarks' n-grams in a corpus."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pyarrow as pa

from ...core.artifacts import Artifact, Draft, Outcome, Source, Step
from ...core.documents import add_up
from ...core.jsonl import write_jsonl
from ...core.parquet import read_table, write_table
from ...core.recipe.classifiers import Decontamination
from ...core.storage import local_copy
from ..arrays import list_rows
from ..engine.worker import loading
from ..jobs import Jobs
from ..shards import Ledger, Shard, conclude
from ..text.cut import remaining
from ..text.segment import segment
from .index import Index, covered_words, filter_places, ngram_hashes, places_of
from .stages import REPORT

FOUND = pa.schema({"ngrams": pa.list_(pa.int64()), "examples": pa.list_(pa.int64())})


@lru_cache(1)
@loading()
def load(source: Source) -> tuple[Index, list[str]]:
    folder = local_copy(source.path)
    return Index.load(folder), places_of(folder)


def shared_ngrams(index: Index, texts: pa.ChunkedArray, size: int) -> Iterator[tuple[int, np.ndarray]]:
    """Each text that has any, with their first rows in the index."""
    words = segment(texts)
    hashes, bounds = ngram_hashes(words.words, size), words.text_words
    place, bit = filter_places(hashes)
    at = np.flatnonzero(index.bitmap[place] & bit)
    rows = np.minimum(np.searchsorted(index.hashes, hashes[at]), len(index.hashes) - 1)
    text = np.searchsorted(bounds, at, "right") - 1
    real = (index.hashes[rows] == hashes[at]) & (at + size <= bounds[text + 1])
    found, firsts = np.unique(text[real], return_index=True)
    return zip(found.tolist(), map(np.unique, np.split(rows[real], firsts[1:])), strict=False)


@dataclass(frozen=True)
class Search:
    config: Decontamination
    source: Source
    training: list[bool]
    """Which of the benchmark files are training sets."""
    draft: Draft

    def match(self, ledger: Ledger, wanted: np.ndarray) -> pa.Table:
        index, parts = load(self.source)[0], [FOUND.empty_table()]
        for _, batch in remaining(ledger, wanted, "text"):
            ngrams: list[Sequence[int] | np.ndarray] = [[]] * len(batch)
            examples = ngrams.copy()
            for text, firsts in shared_ngrams(index, batch["text"], self.config.ngram):
                fields, counts = covered_words(index.starts_of(firsts), self.config.ngram, index.bounds)
                ngrams[text], examples[text] = firsts, np.unique(index.examples[fields[counts >= index.needs[fields]]])
            parts.append(pa.table([ngrams, examples], FOUND))
        return pa.concat_tables(parts)

    def __call__(self, shard: Shard) -> dict[str, Any]:
        ledger, (index, places) = shard.ledger(), load(self.source)
        step = Step("ngrams", 1, inputs={"benchmarks": self.source.key})
        found = shard.row_scores(step, ledger.versions(ledger.alive), partial(self.match, ledger))
        ngrams, examples = (column.combine_chunks() for column in found.columns)
        rows, held = list_rows(examples), examples.flatten().to_numpy()
        training = np.array(self.training)[index.benchmarks[held]]
        for name, own in (("benchmark", ~training), ("benchmark_training", training)):
            named = np.full(shard.rows, None)
            named[rows[own][::-1]] = [places[example] for example in held[own][::-1]]
            ledger.record(pa.table({name: pa.array(named, pa.string())}))
        if self.config.remove:
            ledger.drop(np.isin(np.arange(shard.rows), rows[~training]), "contaminated")
        seen = pa.table([[np.unique(ngrams.flatten().to_numpy())], [held]], FOUND)
        write_table(self.draft.scratch / "found" / f"{shard.name}.parquet", seen)
        pairs = set(zip(rows.tolist(), index.benchmarks[held].tolist(), strict=True))
        return {"counts": ledger.save(self.draft), "documents": Counter(str(number) for _, number in pairs)}


def coverage(jobs: Jobs, shards: list[Shard], index: Index, size: int) -> tuple[np.ndarray, np.ndarray]:
    """For each example, the share of its words under n-grams that are anywhere in the corpus, and who holds it."""
    seen, count = np.zeros(len(index.hashes), bool), len(index.benchmarks)
    holders = np.zeros(count, np.int64)
    for shard in shards:
        table = read_table(jobs.draft.scratch / "found" / f"{shard.name}.parquet")
        ngrams, held = (column[0].values.to_numpy() for column in table.columns)
        seen[ngrams] = True
        np.add.at(holders, held, 1)
    fields, covered = covered_words(index.starts_of(np.flatnonzero(seen)), size, index.bounds)
    sizes = np.bincount(index.examples, index.sizes, count)
    return np.bincount(index.examples[fields], covered, count) / np.maximum(1, sizes), holders


def run(jobs: Jobs, shards: list[Shard], config: Decontamination, benchmarks: Artifact, key: str) -> Outcome:
    listed = benchmarks.metrics["benchmarks"]
    source = Source(jobs.workspace.share(benchmarks.path, benchmarks.key), benchmarks.key)
    parts = jobs.run("shards", Search(config, source, [own["training_set"] for own in listed], jobs.draft), shards)
    counts = conclude(jobs.draft, "decontamination", shards, [part["counts"] for part in parts])
    index, places = Index.load(benchmarks.path), places_of(benchmarks.path)
    shares, holders = coverage(jobs, shards, index, config.ngram)
    documents, report = add_up(part["documents"] for part in parts), []
    for number, entry in enumerate(listed):
        own = index.benchmarks == number
        found = {"found": int((holders[own] > 0).sum()), "covered": int((shares[own] >= config.coverage).sum())}
        report.append(entry | found | {"mean_coverage": shares[own].mean(), "documents": documents[str(number)]})
    write_jsonl(
        jobs.draft.path / REPORT,
        (
            {"example": places[example], "coverage": round(shares[example], 4), "documents": int(holders[example])}
            for example in np.flatnonzero(shares)
        ),
    )
    columns = ["benchmark"] * (not config.remove) + ["benchmark_training"] * bool(config.training_sets)
    metrics = {"benchmarks": report, "ngram": config.ngram, "removed": config.remove, "key": key}
    return {"counts": counts, "metrics": metrics, "columns": columns}
