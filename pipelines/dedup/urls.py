"""URL dedup: the newest capture of each address stays."""

import re
from dataclasses import dataclass

import numpy as np

from ..exchange import Exchange, partitions_for
from ..jobs import Jobs
from ..shards import Ledger, Shard
from .keys import drop_duplicates, later_copies, send_keys, shard_numbers

WEB = re.compile(r"https?://([^/?#]*?)(?::80|:443)?(/[^?#]*)?(?:\?([^#]*))?(#.*)?", re.IGNORECASE | re.DOTALL)
TRACKER = re.compile(r"(?:utm_\w+|fbclid|gclid|msclkid)=", re.IGNORECASE)


def normalise(url: str) -> str:
    """Only what cannot change the page: the scheme, the host's case, a default port, trackers and an anchor."""
    if not (match := WEB.fullmatch(url.strip())):
        return url
    host, path, query, fragment = match.groups("")
    query = "&".join(part for part in query.split("&") if not TRACKER.match(part))
    route = fragment if fragment.startswith(("#!", "#/")) else ""
    return f"{host.lower()}{path or '/'}?{query}{route}"


@dataclass
class UrlDedup:
    keys: Exchange
    copies: Exchange

    def send(self, shard: Shard) -> None:
        urls = shard.read("url")["url"].to_numpy()
        rows = np.flatnonzero(shard.ledger().alive & (urls != ""))
        send_keys(self.keys, shard, rows, (normalise(url).encode() for url in urls[rows]))

    def choose(self, partition: int) -> None:
        found = later_copies(self.keys, partition)
        self.copies.send(partition, found, shard_numbers(found["document"]))

    def apply(self, ledger: Ledger) -> None:
        drop_duplicates(ledger, self.copies.receive(ledger.shard.number), "duplicate_url")


def dedup_urls(jobs: Jobs, shards: list[Shard]) -> UrlDedup:
    folder, partitions = jobs.draft.scratch / "urls", partitions_for(sum(shard.rows for shard in shards))
    step = UrlDedup(
        Exchange(folder / "keys", len(shards), partitions), Exchange(folder / "copies", partitions, len(shards))
    )
    jobs.run("hashing URLs", step.send, shards)
    jobs.run("comparing URLs", step.choose, range(partitions))
    return step
