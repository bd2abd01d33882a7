"""For each host, the share of its pages that are dense in personal data."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..arrays import label_hashes
from ..exchange import Exchange
from ..shards import Ledger, Shard

HOST = r"^\s*(?:[A-Za-z][A-Za-z0-9+.-]*:)?//(?:[^/?#]*@)?(?P<host>\[[^\]]*\]|[^/?#:\s]*)"
SITE_BYTES = 32
# A page is dense with so many items, and one to so many words. A host is judged once it has so many pages.
MIN_ITEMS, WORDS_PER_ITEM, MIN_PAGES = 3, 50, 3


def hosts_of(urls: pa.ChunkedArray | pa.Array) -> pa.Array:
    """In lower case, and empty where there is none."""
    if not len(urls):
        return pa.array([], pa.string())
    found = pc.struct_field(pc.extract_regex(urls, HOST), "host").fill_null("")
    return pa.chunked_array(pc.utf8_rtrim(pc.utf8_lower(found), ".")).combine_chunks()


def site_keys(shard: Shard) -> np.ndarray:
    """0 for a document with no host."""
    hosts = pc.replace_substring_regex(hosts_of(shard.read("url")["url"]), r"^www\.", "")
    return label_hashes(hosts) * np.asarray(pc.not_equal(hosts, ""))


@dataclass
class Sites:
    pages: Exchange
    shares: Exchange

    def send(self, ledger: Ledger) -> None:
        keys, items = site_keys(ledger.shard), ledger.array("personal_data")
        dense = (items >= MIN_ITEMS) & (items * WORDS_PER_ITEM >= ledger.array("words"))
        counted = ledger.alive & (keys != 0)
        sites, places, pages = np.unique(keys[counted], return_inverse=True, return_counts=True)
        dense_pages = np.bincount(places, dense[counted], len(sites)).astype(int)
        shards = np.full(len(sites), ledger.shard.number)
        table = pa.table({"site": sites, "pages": pages, "dense": dense_pages, "shard": shards})
        self.pages.send(ledger.shard.number, table, sites)

    def pool(self, partition: int) -> None:
        table = self.pages.receive(partition)
        _, sites = np.unique(table["site"].to_numpy(), return_inverse=True)
        pages, dense = (np.bincount(sites, table[name].to_numpy())[sites] for name in ("pages", "dense"))
        table = table.append_column("share", [dense / pages]).filter((pages >= MIN_PAGES) & (dense > 0))
        self.shares.send(partition, table.select(["site", "share"]), table["shard"].to_numpy())

    def record(self, ledger: Ledger) -> None:
        found = self.shares.receive(ledger.shard.number)
        shares = found["share"].take(pc.index_in(site_keys(ledger.shard), found["site"].combine_chunks()))
        column = pa.array(np.asarray(shares.fill_null(0), np.float32), mask=~ledger.alive)
        ledger.record(pa.table({"personal_pages": column}))
