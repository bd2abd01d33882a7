"""The heuristics stage: measure each shard, pool word counts into references, then apply the thresholds."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import xxhash

from ...core.artifacts import Draft, Outcome, Step, atomically
from ...core.documents import Counts
from ...core.errors import UserError
from ...core.files import File, open_file
from ...core.recipe.corpus import Heuristics
from ..exchange import Exchange, partitions_for
from ..jobs import Jobs
from ..shards import Ledger, Shard, conclude, content_key
from ..text.segment import owners, segment
from . import divergence
from .divergence import BUCKETS, Reference
from .measures import MEASURES, measure, prose_of

MIN_DIRTY_WORDS = 3
# With less prose than this, as around a table or a listing, shares say nothing.
MIN_PROSE_WORDS = 30


def read_word_list(file: File) -> np.ndarray:
    with open_file(file) as stream:
        try:
            lines = stream.read().decode("utf-8-sig").splitlines()
        except UnicodeDecodeError as error:
            raise UserError(f"{file.name}, byte {error.start}: this is not UTF-8. Save the list as UTF-8.") from None
    found = segment(pa.array(["" if line.lstrip().startswith("#") else line for line in lines] or [""]))
    if len(phrases := np.flatnonzero(np.diff(found.text_words) > 1)):
        raise UserError(f"{file.name}, line {phrases[0] + 1}: {lines[phrases[0]]!r} is more than one word.")
    return np.unique(found.words)


@lru_cache(256)
def read_reference(path: Path) -> Reference:
    return Reference(np.load(path))


def groups_of(ledger: Ledger) -> np.ndarray:
    """A number for each row's language and domain, or 0 where divergence does not apply."""
    names = ledger.array("language") + " " + ledger.array("domain")
    distinct, rows = np.unique(names.astype(str), return_inverse=True)
    numbers = np.array([xxhash.xxh3_64_intdigest(name.encode()) >> 18 for name in distinct], np.int64)[rows]
    return numbers * (
        ledger.alive & (ledger.array("domain") != "code") & (ledger.array("prose_words") >= MIN_PROSE_WORDS)
    )


@dataclass
class HeuristicFilter:
    config: Heuristics
    word_list: File
    draft: Draft
    counts: Exchange

    def measured(self, shard: Shard) -> Ledger:
        ledger, config = shard.ledger(), self.config

        def compute() -> pa.Table:
            dirty, removed = read_word_list(self.word_list), ledger["removed_lines"]
            batches = shard.batches("text", "spans")
            tables = (measure(batch, removed[rows], config.max_line_repetition, dirty) for rows, batch in batches)
            return pa.concat_tables([MEASURES.empty_table(), *tables])

        inputs = {"lines": content_key(ledger["removed_lines"]), "words": self.word_list.fingerprint}
        ledger.record(
            shard.scores(Step("measures", 1, {"line_repetition": config.max_line_repetition}, inputs), compute)
        )
        words, prose, dirty = (ledger.array(name) for name in ("words", "prose_words", "dirty_words"))
        judged, is_prose = prose >= MIN_PROSE_WORDS, np.isin(ledger.array("domain"), ["general", "multilingual"])
        ledger.drop((words == 0) | (is_prose & (words < config.min_words)), "too_short")
        ledger.drop((dirty >= MIN_DIRTY_WORDS) & (dirty > config.max_dirty_words * prose), "dirty_words")
        ledger.drop(judged & is_prose & (ledger.array("letter_words") < config.min_letter_words), "few_letters")
        ledger.drop(judged & is_prose & (ledger.array("repetition") > config.max_repetition), "repetitive")
        return ledger

    def send_counts(self, shard: Shard) -> None:
        ledger = self.measured(shard)
        groups = groups_of(ledger)
        # A key is a group and a bucket. One bucket more than words have counts the group's documents.
        parts = [np.unique(groups[groups > 0] * (BUCKETS + 1) + BUCKETS, return_counts=True)]
        for rows, batch in shard.batches("text", "spans"):
            prose = prose_of(batch, ledger["removed_lines"][rows], groups[rows] > 0)
            keys = groups[rows][owners(prose.bounds)] * (BUCKETS + 1) + divergence.buckets(prose.hashes)
            parts.append(np.unique(keys, return_counts=True))
        keys, counts = map(np.concatenate, zip(*parts, strict=True))
        self.counts.send(shard.number, pa.table({"key": keys, "count": counts}), keys // (BUCKETS + 1))

    def pool(self, partition: int) -> None:
        table = self.counts.receive(partition)
        groups, buckets = np.divmod(table["key"].to_numpy(), BUCKETS + 1)
        for group in np.unique(groups):
            counts = np.bincount(buckets[groups == group], table["count"].to_numpy()[groups == group], BUCKETS + 1)
            if counts[BUCKETS] >= divergence.MIN_DOCUMENTS and counts[:BUCKETS].sum() >= divergence.MIN_WORDS:
                with atomically(self.draft.scratch / f"reference-{group}.npy") as partial:
                    np.save(partial, counts[:BUCKETS])

    def decide(self, shard: Shard) -> tuple[Counts, int]:
        ledger = self.measured(shard)
        groups, excess = groups_of(ledger), np.full(shard.rows, np.nan, np.float32)
        for rows, batch in shard.batches("text", "spans"):
            prose = prose_of(batch, ledger["removed_lines"][rows], groups[rows] > 0)
            texts = owners(prose.bounds)
            for group in np.unique(groups[rows]):
                if (path := self.draft.scratch / f"reference-{group}.npy").exists():
                    members = groups[rows] == group
                    found = read_reference(path).excess(texts[members[texts]], prose.hashes[members[texts]], len(batch))
                    excess[rows][members] = found[members]
        ledger.record(pa.table({"kl": pa.array(excess, from_pandas=True)}))
        ledger.drop(excess > self.config.max_kl, "kl_outlier")
        lines = len(ledger["removed_lines"].flatten()) - len(shard.ledger()["removed_lines"].flatten())
        return ledger.save(self.draft), lines


def run(jobs: Jobs, shards: list[Shard], config: Heuristics, word_list: File) -> Outcome:
    partitions = partitions_for(len(shards) * BUCKETS)
    step = HeuristicFilter(
        config, word_list, jobs.draft, Exchange(jobs.draft.scratch / "counts", len(shards), partitions)
    )
    jobs.run("measuring", step.send_counts, shards)
    jobs.run("references", step.pool, range(partitions))
    counts, lines = zip(*jobs.run("filtering", step.decide, shards), strict=True)
    return {"counts": conclude(jobs.draft, "the heuristics", shards, counts), "metrics": {"lines_removed": sum(lines)}}
