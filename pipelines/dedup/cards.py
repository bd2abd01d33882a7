"""What dedup knows of each document of a shard, and how it keeps the first of all that share a key."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...core.parquet import read_table, write_table
from ..arrays import repeated, run_heads, run_starts
from ..exchange import Exchange
from ..shards import QUICK, Ledger

REASONS = ("", "duplicate_url", "duplicate", "near_duplicate", "earlier_duplicate")
KEPT, SAME_URL, IDENTICAL, NEAR, EARLIER = range(len(REASONS))
DROPPED_BEFORE = -1
# The newest capture comes first. Ties go by id, so the order of the input does not matter.
PRIORITY = [("date", "descending"), ("id", "ascending"), ("document", "ascending")]
# The oldest of the documents that one stands for: its date, its number, and the hash of its URL or id.
ELDER = ("born", "elder", "family")
CARD_BYTES = 128
UNDATED = np.iinfo(np.int64).min


def document_numbers(shard: int, rows: np.ndarray) -> np.ndarray:
    return (shard << 32) + rows.astype(np.int64)


def shard_numbers(documents: pa.ChunkedArray | np.ndarray) -> np.ndarray:
    return np.asarray(documents) >> 32


def row_numbers(documents: pa.ChunkedArray | np.ndarray) -> np.ndarray:
    return np.asarray(documents) & 0xFFFFFFFF


def duplicates(table: pa.Table, matches: np.ndarray, reasons: np.ndarray | int) -> pa.Table:
    """The rows that match another, each with the row that it matches."""
    rows = np.flatnonzero(matches >= 0)
    named, own = table.select(["document", "id"]).take(matches[rows]), table.select(["document", *ELDER]).take(rows)
    own = own.append_column("reason", pa.array(np.broadcast_to(reasons, len(table))[rows], pa.int8()))
    return own.append_column("match", named["document"]).append_column("match_id", named["id"])


def later_copies(table: pa.Table, reason: int) -> pa.Table:
    """Of the rows with the same `high` and `low`, all but the first."""
    # Most keys are alone, and need not be put in order by their ids.
    table = table.filter(repeated(table["high"].to_numpy()))
    table = table.sort_by([("high", "ascending"), ("low", "ascending"), *PRIORITY])
    first = run_starts(table["high"].to_numpy(), table["low"].to_numpy())
    return duplicates(table, np.where(first, -1, run_heads(first)), reason)


def tell(exchange: Exchange, sender: int, found: pa.Table, *others: tuple[pa.Table, np.ndarray]) -> None:
    """Send duplicates to their own shards and to their matches', and other rows to the shards beside them."""
    parts = [(found, shard_numbers(found["document"])), (found, shard_numbers(found["match"])), *others]
    tables, receivers = zip(*parts, strict=True)
    exchange.send(sender, pa.concat_tables(tables), np.concatenate(receivers))


@dataclass
class Cards:
    number: int
    ids: pa.Array
    match_ids: pa.Array
    columns: dict[str, np.ndarray]

    @classmethod
    def of(cls, number: int, ids: pa.Array, dates: np.ndarray, names: np.ndarray, alive: np.ndarray) -> "Cards":
        columns = {
            "date": dates,
            "born": dates.copy(),
            "elder": document_numbers(number, np.arange(len(ids))),
            "family": names.copy(),
            "reason": np.where(alive, KEPT, DROPPED_BEFORE).astype(np.int8),
            "match": np.full(len(ids), -1),
            "similarity": np.full(len(ids), np.nan, np.float32),
        }
        return cls(number, ids, pa.nulls(len(ids), pa.string()), columns)

    @classmethod
    def load(cls, folder: Path, number: int) -> "Cards":
        table = read_table(folder / f"{number}.parquet")
        columns = {name: table[name].to_numpy().copy() for name in table.column_names[2:]}
        return cls(number, table["id"].combine_chunks(), table["match_id"].combine_chunks(), columns)

    def save(self, folder: Path) -> None:
        table = pa.table({"id": self.ids, "match_id": self.match_ids} | self.columns)
        write_table(folder / f"{self.number}.parquet", table, **QUICK)

    @property
    def alive(self) -> np.ndarray:
        return self.columns["reason"] == KEPT

    def table(self, rows: np.ndarray, *more: str) -> pa.Table:
        own = {name: self.columns[name][rows] for name in ("date", *ELDER, *more)}
        return pa.table({"document": document_numbers(self.number, rows), "id": self.ids.take(rows)} | own)

    def send_keys(self, exchange: Exchange, keys: np.ndarray, wanted: np.ndarray, reason: int) -> None:
        """Copies within the shard are settled first, so a partition gets a key from each shard at most once."""

        def keyed() -> pa.Table:
            rows = np.flatnonzero(wanted & self.alive)
            return self.table(rows).append_column("high", [keys[rows, 0]]).append_column("low", [keys[rows, 1]])

        self.settle(later_copies(keyed(), reason))
        heads = keyed()
        exchange.send(self.number, heads, heads["low"].to_numpy())

    def settle(self, found: pa.Table) -> None:
        """Take in duplicates, of which the document, its match or one of its own copies is here."""
        if not len(found):
            return
        own, reasons = self.columns, found["reason"].to_numpy()
        documents, by_url = found["document"].combine_chunks(), reasons[0] == SAME_URL
        # What matched a document that now goes names that one's match instead. Another capture has other text, though.
        follows = own["reason"] == (SAME_URL if by_url else IDENTICAL)
        subjects = np.where(follows, own["match"], document_numbers(self.number, np.arange(len(self.ids))))
        places = pc.index_in(subjects, documents).fill_null(-1).to_numpy()
        moved, gone = places >= 0, (places >= 0) & self.alive
        own["reason"][gone] = reasons[places[gone]]
        if "similarity" in found.column_names:
            own["similarity"][moved] = found["similarity"].to_numpy()[places[moved]]
        own["reason"][moved & (reasons[places] == EARLIER)] = EARLIER
        own["match"][moved] = found["match"].to_numpy()[places[moved]]
        self.match_ids = pc.replace_with_mask(
            self.match_ids, moved, found["match_id"].take(places[moved]).combine_chunks()
        )
        self.inherit(found.filter(shard_numbers(found["match"]) == self.number))

    def inherit(self, found: pa.Table) -> None:
        rows, own = row_numbers(found["match"]), self.columns
        born, elder, family = (np.concatenate([own[name][rows], found[name].to_numpy()]) for name in ELDER)
        rows = np.tile(rows, 2)
        order = np.lexsort((elder, born, rows))
        oldest = order[run_starts(rows[order])]
        for name, values in zip(ELDER, (born, elder, family), strict=True):
            own[name][rows[oldest]] = values[oldest]

    def enter(self, ledger: Ledger) -> None:
        for code, reason in enumerate(REASONS[1:], 1):
            ledger.drop(self.columns["reason"] == code, reason)
        similarity = pa.array(self.columns["similarity"], mask=np.isnan(self.columns["similarity"]))
        ledger.record(
            pa.table({"duplicate_of": self.match_ids, "similarity": similarity, "family": self.columns["family"]})
        )
