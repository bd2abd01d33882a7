"""Near-duplicate documents: signatures are banded, candidates are clustered, and each cluster is verified."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..arrays import as_column, as_matrix, repeated, run_heads, run_starts
from ..exchange import Exchange, partitions_for
from ..jobs import Jobs
from ..shards import Shard
from .cards import EARLIER, NEAR, PRIORITY, document_numbers, duplicates, row_numbers, shard_numbers, tell
from .components import both_ways, connect, distinct, send_edges
from .earlier import EarlierPart
from .minhash import band_keys
from .progress import Part, Progress
from .verify import FROZEN, verify

BAND_BYTES, CANDIDATE_BYTES = 16, 1000
BANDED = "banded"


@dataclass
class Banding:
    progress: Progress
    bands: Exchange
    edges: Exchange

    def send(self, part: Part) -> None:
        cards = self.progress.cards(part)
        rows, config = np.flatnonzero(cards.alive), self.progress.minhash
        # An earlier corpus is compared with every scope, so then the scopes cannot be kept apart until the walk.
        salts = None if config.against else cards.columns["scope"][rows]
        keys = band_keys(self.progress.signatures(part, rows), config, salts).ravel()
        table = pa.table({"band": keys, "document": np.repeat(document_numbers(part.number, rows), config.bands)})
        self.bands.send(part.number, table, keys)
        if isinstance(part, Shard):
            self.progress.save(cards, BANDED)

    def link(self, partition: int) -> int:
        """Join each document to the first in its bucket."""
        table = self.bands.receive(partition)
        table = table.filter(repeated(table["band"].to_numpy()))
        order = np.argsort(table["band"].to_numpy(), kind="stable")
        documents, first = table["document"].to_numpy()[order], run_starts(table["band"].to_numpy()[order])
        edges = both_ways(*distinct(documents[~first], documents[run_heads(first)][~first]))
        send_edges(self.edges, partition, edges)
        return len(edges[0])


@dataclass
class Verifying:
    progress: Progress
    identical: Exchange
    members: Exchange
    candidates: Exchange
    followers: Exchange
    """For each candidate, the other shards that hold identical copies of it."""
    found: Exchange

    def send(self, part: Part) -> None:
        members = self.members.receive(part.number)
        rows, components = row_numbers(members["document"]), members["component"].to_numpy()
        table = self.progress.cards(part).table(rows, "scope", "language")
        table = table.append_column("signature", as_column(self.progress.signatures(part, rows)))
        self.candidates.send(part.number, table, components)
        if isinstance(part, Shard):
            copies = self.identical.receive(part.number)
            places = pc.index_in(copies["match"], members["document"].combine_chunks()).fill_null(-1).to_numpy()
            table = pa.table({"document": copies["match"], "shard": shard_numbers(copies["document"])})
            self.followers.send(part.number, table.filter(places >= 0), components[places[places >= 0]])

    def verify(self, partition: int) -> None:
        table = self.candidates.receive(partition).sort_by(PRIORITY)
        languages, scopes = table["language"].to_numpy(), table["scope"].to_numpy()
        matches, similarity = verify(as_matrix(table["signature"]), languages, scopes, self.progress.minhash)
        found = duplicates(table, matches, np.where(scopes[matches] == FROZEN, EARLIER, NEAR))
        found = found.append_column("similarity", [similarity[matches >= 0]])
        followers = self.followers.receive(partition)
        places = pc.index_in(followers["document"], found["document"].combine_chunks())
        listening = followers["shard"].filter(places.is_valid()).to_numpy()
        tell(self.found, partition, found, (found.take(places.drop_null()), listening))


def drop_near_copies(jobs: Jobs, shards: list[Shard], earlier: list[EarlierPart], progress: Progress) -> Progress:
    assert progress.news
    parts: list[Part] = [*shards, *earlier]
    rows = sum(shard.rows for shard in shards)
    if earlier:
        rows += sum(jobs.run("signing the earlier corpus", progress.count_earlier, earlier))
    count, exchange = partitions_for(rows * progress.minhash.bands, BAND_BYTES), progress.exchange
    banding = Banding(progress, exchange("bands", len(parts), count), exchange("edges", count, count))
    jobs.run("banding", banding.send, parts)
    banding.bands.deliver(jobs)
    if not (edges := sum(jobs.run("comparing bands", banding.link, range(count)))):
        return progress.after(BANDED)
    members, size = connect(jobs, banding.edges, edges, exchange, len(parts))
    count = partitions_for(size, CANDIDATE_BYTES)
    sent = exchange("candidates", len(parts), count), exchange("followers", len(shards), count)
    step = Verifying(progress.after(BANDED), progress.news, members, *sent, exchange("near", count, len(parts)))
    jobs.run("gathering candidates", step.send, parts)
    step.candidates.deliver(jobs)
    step.followers.deliver(jobs)
    jobs.run("verifying", step.verify, range(count))
    step.found.deliver(jobs)
    return progress.after(BANDED, step.found)
