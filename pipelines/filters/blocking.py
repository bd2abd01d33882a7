"""Drop the pages that the user's lists name, by domain or by URL."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...core.artifacts import Artifact, Draft, Outcome, Step, ensure
from ...core.documents import Counts
from ...core.files import File
from ...core.lots import hashes
from ...core.parquet import read_table, write_table
from ..engine.worker import loading
from ..jobs import Jobs
from ..shards import Shard, conclude
from .lists import ascii_host, parse_domain, parse_url, read_entries
from .sites import hosts_of


def compile_list(file: File, kind: str, artifacts: Path) -> Artifact:
    def work(draft: Draft) -> Outcome:
        passed: list[str] = []
        found = list(read_entries(file, parse_domain if kind == "domain" else parse_url, kind, passed))
        places, entries = [place for place, _ in found], [entry for _, entry in found]
        prefixes = [entry[:-1] if entry.endswith("*") else None for entry in entries]
        columns = {"key": hashes(entries), "place": pa.array(places, pa.string())}
        table = pa.table(columns | {"prefix": pa.array(prefixes, pa.string())})
        write_table(draft.path / "list.parquet", table.sort_by("key"))
        return {
            "metrics": {
                "entries": len(entries),
                "passed_over": len(passed),
                "first_passed_over": next(iter(passed), None),
            }
        }

    return ensure(artifacts, Step("block-list", 1, {"kind": kind}, {"file": file.fingerprint}), work)


class Listed:
    def __init__(self, folder: Path) -> None:
        table = read_table(folder / "list.parquet")
        self.keys, self.places = table["key"].to_numpy(), table["place"]
        # Without those that a shorter one covers, the only prefix that can match is the last that sorts before.
        self.prefixes: list[tuple[str, int]] = []
        rows = np.flatnonzero(table["prefix"].is_valid())
        for prefix, row in sorted(zip(table["prefix"].drop_null().to_pylist(), rows.tolist(), strict=True)):
            if not (self.prefixes and prefix.startswith(self.prefixes[-1][0])):
                self.prefixes.append((prefix, row))

    def find(self, names: list[str]) -> np.ndarray:
        """For each name, the row that lists it, or -1."""
        keys = hashes(names)
        rows = np.searchsorted(self.keys, keys)
        rows = np.where(self.keys.take(rows, mode="clip") == keys, rows, -1) if len(self.keys) else rows - 1
        for number, name in enumerate(names if self.prefixes else ()):
            prefix, row = self.prefixes[bisect_right(self.prefixes, (f"{name}/", len(self.keys))) - 1]
            rows[number] = row if f"{name}/".startswith(prefix) else rows[number]
        return rows


read_compiled = lru_cache(64)(loading()(Listed))


@dataclass
class BlockList:
    name: str
    kind: str
    compiled: Artifact

    def notices(self) -> Iterator[str]:
        found = self.compiled.metrics
        if not found["entries"]:
            yield f"{self.name}: it lists no {self.kind}, and blocks nothing."
        if count := found.get("passed_over"):
            first = found["first_passed_over"]
            yield f"{self.name}: {count:,} rule(s) block no whole site, and are passed over. The first is at {first}."

    def places(self, urls: pa.ChunkedArray) -> pa.Array:
        """For each URL, the place in the list that blocks it, or null."""
        listed = read_compiled(self.compiled.path)
        if self.kind == "URL":
            rows = listed.find([parse_url(url.strip().replace(" ", "%20")) or "" for url in urls.to_pylist()])
        else:
            hosts = hosts_of(urls).dictionary_encode()
            labels = [ascii_host(host).split(".") for host in hosts.dictionary.to_pylist()]
            found = listed.find([".".join(own[start:]) for own in labels for start in range(len(own))])
            rows = np.maximum.reduceat(found, np.cumsum([0, *map(len, labels)])[:-1])[hosts.indices.to_numpy()]
        return listed.places.take(pa.array(rows, mask=rows < 0)).combine_chunks()


def block_shard(lists: list[BlockList], draft: Draft, shard: Shard) -> Counts:
    ledger, urls = shard.ledger(), shard.read("url")["url"]
    for own in lists if shard.rows else ():
        causes = pc.binary_join_element_wise(f"it is listed in {own.name}", own.places(urls), ", ")
        ledger.drop(np.asarray(causes.is_valid()), f"blocked_{own.kind.lower()}", causes)
    return ledger.save(draft)


def run(jobs: Jobs, shards: list[Shard], domains: list[File], urls: list[File]) -> Outcome:
    files = [*((file, "domain") for file in domains), *((file, "URL") for file in urls)]
    lists = [BlockList(file.name, kind, compile_list(file, kind, jobs.workspace.artifacts)) for file, kind in files]
    counts = jobs.run("shards", partial(block_shard, lists, jobs.draft), shards)
    notices = [notice for own in lists for notice in own.notices()]
    return {"counts": conclude(jobs.draft, "the block lists", shards, counts), "notices": notices}
