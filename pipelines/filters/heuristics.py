"""The heuristics stage: measure each shard, pool what the whole corpus knows, then apply the thresholds."""

from dataclasses import dataclass
from functools import lru_cache, partial
from operator import call

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...core.artifacts import Draft, Outcome, Step, digest
from ...core.documents import Counts
from ...core.files import File
from ...core.recipe.filters import Heuristics
from ..arrays import from_lists, owners, pieces_of
from ..engine.worker import loading
from ..exchange import Exchange, partitions_for
from ..jobs import Jobs
from ..personal.findings import count_findings
from ..read.columns import SPANS
from ..shards import Ledger, Shard, conclude
from .lines import LineRules
from .lists import read_list
from .measures import measure
from .references import References
from .sites import SITE_BYTES, Sites
from .thresholds import DEFAULTS, Group, apply_rules, groups_of, limits_for

# Arrays for so much text stay in the processor's cache, and bound the memory of a batch.
PIECE_BYTES = 2_000_000
LISTS = ["going_lines", "going_rules", "histogram"]


@lru_cache(2)
@loading()
def read_words(file: File) -> tuple[str, ...]:
    return tuple(entry for _, entry in read_list(file))


def check_words(file: File) -> list[str]:
    """A bad list should fail before any job. This gives the notices about a good one."""
    passed: list[str] = []
    list(read_list(file, passed))
    if not passed:
        return []
    cause = "are mostly symbols, which matching ignores, and are passed over"
    return [f"{file.name}: {len(passed):,} word(s) {cause}. The first is at {passed[0]}."]


def measure_rows(ledger: Ledger, rules: dict[LineRules, np.ndarray], words: File, wanted: np.ndarray) -> pa.Table:
    """`rules` has a mask of the rows that each holds for."""
    tables, order, dirty = [], [], read_words(words)
    for rows, batch in ledger.shard.batches("text", "spans"):
        sizes, removed = np.asarray(pc.binary_length(batch["text"])), ledger["removed_lines"][rows]
        for own, holds in rules.items():
            chosen = np.flatnonzero((wanted & holds)[rows])
            for piece in pieces_of(sizes[chosen], PIECE_BYTES):
                tables.append(measure(batch.take(chosen[piece]), removed.take(chosen[piece]), own, dirty))
            order.append(chosen + rows.start)
    if not tables:
        blank = pa.table({"text": [""], "spans": pa.array([[]], SPANS)})
        return measure(blank, pa.array([[]], pa.list_(pa.int32())), LineRules.of(DEFAULTS), ())[:0]
    return pa.concat_tables(tables).take(np.argsort(np.concatenate(order)))


@dataclass
class HeuristicFilter:
    config: Heuristics
    words: File
    draft: Draft
    references: References
    sites: Sites

    def measured(self, shard: Shard) -> tuple[Ledger, pa.ChunkedArray]:
        ledger, rules = shard.ledger(), dict[LineRules, np.ndarray]()
        versions = ledger.versions(ledger.alive)
        for group in groups_of(ledger):
            own = LineRules.of(limits_for(self.config, group.language, group.domain))
            rules[own] = rules.get(own, False) | group.rows
            versions[group.rows] += np.uint64(int(digest(own)[:15], 16) * 2)
        step = Step("measures", 2, inputs={"words": self.words.fingerprint})
        table = shard.row_scores(step, versions, partial(measure_rows, ledger, rules, self.words))
        (lines, bounds), (broken, _) = from_lists(table["going_lines"]), from_lists(table["going_rules"])
        ledger.remove_lines(owners(bounds), lines, broken)
        ledger.record(table.drop_columns(LISTS).append_column("personal_data", count_findings(ledger)))
        return ledger, table["histogram"]

    def compared(self, ledger: Ledger) -> list[Group]:
        groups = groups_of(ledger)
        return [group for group in groups if limits_for(self.config, group.language, group.domain)["max_kl"]]

    def send(self, shard: Shard) -> None:
        ledger, histograms = self.measured(shard)
        self.sites.send(ledger)
        apply_rules(ledger, self.config)
        self.references.send(ledger, self.compared(ledger), histograms)

    def decide(self, shard: Shard) -> tuple[Counts, int]:
        ledger, histograms = self.measured(shard)
        self.sites.record(ledger)
        self.references.record(ledger, self.compared(ledger), histograms)
        apply_rules(ledger, self.config)
        return ledger.save(self.draft), int(np.count_nonzero(ledger["line_rules"].flatten()))


def run(jobs: Jobs, shards: list[Shard], config: Heuristics, words: File) -> Outcome:
    notices = check_words(words)
    folder, count = jobs.draft.scratch, partitions_for(sum(shard.rows for shard in shards), SITE_BYTES)
    sites = Sites(Exchange(folder / "sites", len(shards), count), Exchange(folder / "shares", count, len(shards)))
    step = HeuristicFilter(config, jobs.share(words), jobs.draft, References(folder / "words"), sites)
    jobs.run("measuring", step.send, shards)
    sites.pages.deliver(jobs)
    pooling = [step.references.last_pooling(jobs, len(shards)), *(partial(sites.pool, n) for n in range(count))]
    jobs.run("pooling", call, pooling)
    sites.shares.deliver(jobs)
    counts, lines = zip(*jobs.run("filtering", step.decide, shards), strict=True)
    metrics = {"lines_removed": sum(lines)}
    return {"counts": conclude(jobs.draft, "the heuristics", shards, counts), "metrics": metrics, "notices": notices}
