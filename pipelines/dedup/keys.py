"""How dedup names documents, and keeps the first of all that share a key."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from ..exchange import Exchange
from ..shards import Ledger, Shard

# The newest capture comes first. Ties go by id, so the order of the input does not matter.
PRIORITY = [("date", "descending"), ("id", "ascending"), ("document", "ascending")]


def document_numbers(shard: Shard, rows: np.ndarray) -> np.ndarray:
    return (shard.number << 32) + rows.astype(np.int64)


def shard_numbers(documents: pa.ChunkedArray | np.ndarray) -> np.ndarray:
    return np.asarray(documents) >> 32


def row_numbers(documents: pa.ChunkedArray) -> np.ndarray:
    return documents.to_numpy() & 0xFFFFFFFF


def language_salts(ledger: Ledger) -> np.ndarray:
    languages = ledger["language"].dictionary_encode()
    salts = [xxhash.xxh3_64_intdigest(name.encode()) for name in languages.dictionary.to_pylist()]
    return np.array(salts, np.uint64)[languages.indices.to_numpy()]


def ranks(shard: Shard, rows: np.ndarray) -> pa.Table:
    """The columns by which documents are put in order."""
    table = shard.read("id", "date").take(rows)
    dates = table["date"].cast(pa.int64()).fill_null(np.iinfo(np.int64).min)
    return pa.table({"document": document_numbers(shard, rows), "id": table["id"], "date": dates})


def send_keys(exchange: Exchange, shard: Shard, rows: np.ndarray, values: Iterable[bytes]) -> None:
    keys = np.frombuffer(b"".join(map(xxhash.xxh3_128_digest, values)), np.uint64).reshape(-1, 2)
    table = ranks(shard, rows).append_column("high", pa.array(keys[:, 0])).append_column("low", pa.array(keys[:, 1]))
    exchange.send(shard.number, table, keys[:, 0])


def duplicates(table: pa.Table, matches: np.ndarray) -> pa.Table:
    """The rows that match another, each with the row that it matches."""
    rows = np.flatnonzero(matches >= 0)
    named = table.select(["document", "id"]).take(matches[rows])
    return pa.table({"document": table["document"].take(rows), "match": named["document"], "match_id": named["id"]})


def later_copies(keys: Exchange, partition: int) -> pa.Table:
    table = keys.receive(partition).sort_by([("high", "ascending"), ("low", "ascending"), *PRIORITY])
    high, low, first = table["high"].to_numpy(), table["low"].to_numpy(), np.ones(len(table), bool)
    first[1:] = (high[1:] != high[:-1]) | (low[1:] != low[:-1])
    return duplicates(table, np.where(first, -1, np.flatnonzero(first)[np.cumsum(first) - 1]))


def drop_duplicates(ledger: Ledger, found: pa.Table, reason: str) -> None:
    found = found.sort_by("document")
    mask = np.zeros(ledger.shard.rows, bool)
    mask[row_numbers(found["document"])] = True
    ledger.drop(mask, reason)
    ledger.columns["duplicate_of"] = pc.replace_with_mask(
        ledger["duplicate_of"], mask, found["match_id"].combine_chunks()
    )
