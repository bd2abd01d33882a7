"""The three kinds of dedup, in order."""

from functools import partial

from ...core.artifacts import Artifact, Draft, Outcome
from ...core.documents import Counts
from ...core.files import File
from ...core.recipe.corpus import Dedup
from ..jobs import Jobs
from ..shards import Shard, conclude
from .cards import IDENTICAL, SAME_URL
from .copies import drop_copies
from .documents import drop_near_copies
from .earlier import EarlierPart
from .lines import COUNTED, LineDedup, count_lines
from .progress import Progress


def record(progress: Progress, lines: LineDedup | None, draft: Draft, shard: Shard) -> tuple[Counts, int]:
    ledger, cards = shard.ledger(), progress.cards(shard)
    cards.enter(ledger)
    if lines:
        lines.apply(ledger, cards)
    return ledger.save(draft), len(ledger["removed_lines"].flatten())


def run(
    jobs: Jobs, shards: list[Shard], config: Dedup, against: list[tuple[File, File | None]], languages: Artifact
) -> Outcome:
    """`against` has the earlier corpora's files of documents, each with its ledger."""
    progress, lines = Progress(config, jobs.draft.scratch), None
    if config.url:
        progress = drop_copies(jobs, shards, progress, SAME_URL)
    # Documents go first: seven copies of one page would otherwise lose every line.
    if config.minhash:
        earlier = [EarlierPart(n, *files, jobs.workspace.artifacts) for n, files in enumerate(against, len(shards))]
        progress = drop_near_copies(jobs, shards, earlier, drop_copies(jobs, shards, progress, IDENTICAL))
    if config.lines:
        found = languages.metrics
        lines = count_lines(jobs, shards, config.lines, progress, found["languages"], found["lines"])
        progress = progress.after(COUNTED)
    counts, removed = zip(*jobs.run("recording", partial(record, progress, lines, jobs.draft), shards), strict=True)
    metrics = {"lines_removed": sum(removed)}
    return {"counts": conclude(jobs.draft, "dedup", shards, counts), "metrics": metrics, "columns": ["family"]}
