"""The three kinds of dedup, in order."""

from collections.abc import Callable, Sequence
from functools import partial

from ...core.artifacts import Draft, Outcome
from ...core.documents import Counts
from ...core.recipe.corpus import Dedup
from ..jobs import Jobs
from ..shards import Ledger, Shard, conclude
from .documents import dedup_documents
from .lines import dedup_lines
from .urls import dedup_urls

Decision = Callable[[Ledger], None]


def ledger_after(decisions: Sequence[Decision], shard: Shard) -> Ledger:
    ledger = shard.ledger()
    for decide in decisions:
        decide(ledger)
    return ledger


def record(decisions: Sequence[Decision], draft: Draft, shard: Shard) -> tuple[Counts, int]:
    ledger = ledger_after(decisions, shard)
    return ledger.save(draft), len(ledger["removed_lines"].flatten())


def run(jobs: Jobs, shards: list[Shard], config: Dedup) -> Outcome:
    decisions: list[Decision] = []
    if config.url:
        decisions.append(dedup_urls(jobs, shards).apply)
    # Documents go first: seven copies of one page would otherwise lose every line.
    if config.minhash:
        decisions.append(dedup_documents(jobs, shards, config.minhash, partial(ledger_after, tuple(decisions))).apply)
    if config.lines:
        decisions.append(dedup_lines(jobs, shards, config.lines, partial(ledger_after, tuple(decisions))).apply)
    counts, lines = zip(*jobs.run("recording", partial(record, decisions, jobs.draft), shards), strict=True)
    return {"counts": conclude(jobs.draft, "dedup", shards, counts), "metrics": {"lines_removed": sum(lines)}}
