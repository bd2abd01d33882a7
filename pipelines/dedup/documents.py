"""Document dedup: identical signatures collapse, the rest are banded, and candidates are verified."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...core.artifacts import Step
from ...core.recipe.corpus import MinHash
from ..exchange import Exchange, partitions_for
from ..jobs import Jobs
from ..shards import Ledger, Shard
from ..text.segment import segment
from . import keys, minhash


def as_column(matrix: np.ndarray) -> pa.Array:
    size = matrix.shape[1] * matrix.itemsize
    return pa.FixedSizeBinaryArray.from_buffers(pa.binary(size), len(matrix), [None, pa.py_buffer(matrix.tobytes())])


def as_matrix(column: pa.ChunkedArray) -> np.ndarray:
    array, width = column.combine_chunks(), column.type.byte_width // 4
    flat = np.frombuffer(array.buffers()[1] or b"", np.uint32)
    return flat[array.offset * width : (array.offset + len(array)) * width].reshape(-1, width)


@dataclass
class DocumentDedup:
    """Each method up to `apply` is one job, in order."""

    config: MinHash
    permutations: np.ndarray
    ledger_of: Callable[[Shard], Ledger]
    folder: Path
    shards: int
    partitions: int

    def to_partitions(self, name: str) -> Exchange:
        return Exchange(self.folder / name, self.shards, self.partitions)

    def to_shards(self, name: str, senders: int | None = None) -> Exchange:
        return Exchange(self.folder / name, senders or self.partitions, self.shards)

    @property
    def edges(self) -> Exchange:
        return Exchange(self.folder / "edges", self.partitions, 1)

    def signatures(self, shard: Shard) -> np.ndarray:
        def compute() -> pa.Table:
            signed = np.empty((shard.rows, self.permutations.shape[1]), np.uint32)
            for rows, batch in shard.batches("text"):
                signed[rows] = minhash.signatures(segment(batch["text"]), self.config.shingle, self.permutations)
            return pa.table({"signature": as_column(signed)})

        step = Step("signatures", 1, {"shingle": self.config.shingle, "hashes": self.permutations.shape[1]})
        return as_matrix(shard.scores(step, compute)["signature"])

    def send_signatures(self, shard: Shard) -> None:
        ledger = self.ledger_of(shard)
        rows, signed, salts = np.flatnonzero(ledger.alive), self.signatures(shard), keys.language_salts(ledger)
        values = (salts[row].tobytes() + signed[row].tobytes() for row in rows)
        keys.send_keys(self.to_partitions("signatures"), shard, rows, values)

    def collapse(self, partition: int) -> None:
        found = keys.later_copies(self.to_partitions("signatures"), partition)
        self.to_shards("identical").send(partition, found, keys.shard_numbers(found["document"]))
        self.to_shards("followers").send(partition, found, keys.shard_numbers(found["match"]))

    def send_bands(self, shard: Shard) -> None:
        ledger = self.ledger_of(shard)
        keys.drop_duplicates(ledger, self.to_shards("identical").receive(shard.number), "duplicate")
        rows = np.flatnonzero(ledger.alive)
        bands = minhash.band_keys(self.signatures(shard)[rows], keys.language_salts(ledger)[rows], self.config).ravel()
        table = pa.table({"band": bands, "document": np.repeat(keys.document_numbers(shard, rows), self.config.bands)})
        self.to_partitions("bands").send(shard.number, table, bands)

    def link(self, partition: int) -> None:
        """Join each document to the next in its bucket, which connects the bucket with the fewest edges."""
        table = self.to_partitions("bands").receive(partition)
        order = np.argsort(table["band"].to_numpy(), kind="stable")
        bands, documents = table["band"].to_numpy()[order], table["document"].to_numpy()[order]
        same = bands[1:] == bands[:-1]
        edges = pa.table({"one": documents[:-1][same], "other": documents[1:][same]})
        edges = edges.group_by(["one", "other"], use_threads=False).aggregate([])
        self.edges.send(partition, edges, np.zeros(len(edges)))

    def cluster(self, _: int) -> None:
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        edges = self.edges.receive(0)
        documents, ends = np.unique(np.stack([edges["one"].to_numpy(), edges["other"].to_numpy()]), return_inverse=True)
        graph = coo_array((np.ones(len(edges), bool), tuple(ends.reshape(2, -1))), shape=(len(documents),) * 2)
        members = pa.table({"document": documents, "component": connected_components(graph, directed=False)[1]})
        self.to_shards("members", 1).send(0, members, keys.shard_numbers(documents))

    def send_candidates(self, shard: Shard) -> None:
        members = self.to_shards("members", 1).receive(shard.number)
        rows = keys.row_numbers(members["document"])
        table = keys.ranks(shard, rows).append_column("signature", as_column(self.signatures(shard)[rows]))
        table = table.append_column("salt", pa.array(keys.language_salts(shard.ledger())[rows]))
        self.to_partitions("candidates").send(shard.number, table, members["component"].to_numpy())

    def verify(self, partition: int) -> None:
        table = self.to_partitions("candidates").receive(partition).sort_by(keys.PRIORITY)
        found = keys.duplicates(
            table, minhash.verify(as_matrix(table["signature"]), table["salt"].to_numpy(), self.config)
        )
        self.to_shards("near").send(partition, found, keys.shard_numbers(found["document"]))

    def name_survivors(self, shard: Shard) -> None:
        """Where a document went as a near-duplicate, its identical copies name what it matched."""
        followers, near = (self.to_shards(name).receive(shard.number) for name in ("followers", "near"))
        moved = near["match_id"].take(pc.index_in(followers["match"], near["document"].combine_chunks()))
        found = pa.table({"document": followers["document"], "match_id": pc.coalesce(moved, followers["match_id"])})
        self.to_shards("copies", self.shards).send(shard.number, found, keys.shard_numbers(found["document"]))

    def apply(self, ledger: Ledger) -> None:
        keys.drop_duplicates(ledger, self.to_shards("copies", self.shards).receive(ledger.shard.number), "duplicate")
        keys.drop_duplicates(ledger, self.to_shards("near").receive(ledger.shard.number), "near_duplicate")


def dedup_documents(
    jobs: Jobs, shards: list[Shard], config: MinHash, ledger_of: Callable[[Shard], Ledger]
) -> DocumentDedup:
    partitions = range(partitions_for(sum(shard.rows for shard in shards) * config.bands))
    permutations = minhash.permutations(config.bands * config.rows)
    step = DocumentDedup(config, permutations, ledger_of, jobs.draft.scratch / "minhash", len(shards), len(partitions))
    jobs.run("signatures", step.send_signatures, shards)
    jobs.run("identical documents", step.collapse, partitions)
    jobs.run("bands", step.send_bands, shards)
    jobs.run("buckets", step.link, partitions)
    jobs.run("clusters", step.cluster, [0])
    jobs.run("candidates", step.send_candidates, shards)
    jobs.run("verifying", step.verify, partitions)
    jobs.run("survivors", step.name_survivors, shards)
    return step
