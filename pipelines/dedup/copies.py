"""Documents with the same URL, or the same signature: only the first of them stays."""

from dataclasses import dataclass

import numpy as np

from ..arrays import as_matrix
from ..exchange import Exchange, partitions_for
from ..jobs import Jobs
from ..shards import Shard
from .cards import CARD_BYTES, REASONS, SAME_URL, later_copies, tell
from .fingerprints import fingerprints
from .progress import Progress


@dataclass
class Copies:
    progress: Progress
    reason: int
    keys: Exchange
    found: Exchange

    def send(self, shard: Shard) -> None:
        cards, config = self.progress.cards(shard), self.progress.minhash
        if self.reason == SAME_URL:
            table = fingerprints(shard, config, "address", "has_address")
            keys, wanted = as_matrix(table["address"], np.uint64), table["has_address"].to_numpy()
        else:
            keys = as_matrix(fingerprints(shard, config, "identity")["identity"], np.uint64)
            keys, wanted = keys ^ (cards.columns["scope"] + cards.columns["language"])[:, None], cards.alive
        cards.send_keys(self.keys, keys, wanted, self.reason)
        self.progress.save(cards, REASONS[self.reason])

    def choose(self, partition: int) -> None:
        tell(self.found, partition, later_copies(self.keys.receive(partition), self.reason))


def drop_copies(jobs: Jobs, shards: list[Shard], progress: Progress, reason: int) -> Progress:
    name = "URLs" if reason == SAME_URL else "signatures"
    partitions = partitions_for(sum(shard.rows for shard in shards), CARD_BYTES)
    keys = progress.exchange(name, len(shards), partitions)
    step = Copies(progress, reason, keys, progress.exchange(f"copied {name}", partitions, len(shards)))
    jobs.run(f"hashing {name}", step.send, shards)
    step.keys.deliver(jobs)
    jobs.run(f"comparing {name}", step.choose, range(partitions))
    step.found.deliver(jobs)
    return progress.after(REASONS[reason], step.found)
