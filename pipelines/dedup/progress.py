"""The state that passes from one of dedup's jobs to the next."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from ...core.recipe.corpus import Dedup, MinHash
from ..arrays import as_matrix, label_hashes
from ..exchange import Exchange
from ..shards import Shard
from .cards import UNDATED, Cards
from .earlier import EarlierPart
from .fingerprints import fingerprints
from .verify import ANY_LANGUAGE, FROZEN

Part = Shard | EarlierPart
# Two near-copies may be given different languages when the identifier is in doubt, and must still meet.
SURE = 0.9


@dataclass(frozen=True)
class Progress:
    config: Dedup
    folder: Path
    saved: str | None = None
    """The job that last saved the shards' cards."""
    news: Exchange | None = None
    """The duplicates that the cards have yet to take in."""

    @property
    def minhash(self) -> MinHash:
        return self.config.minhash or MinHash()

    def exchange(self, name: str, senders: int, receivers: int) -> Exchange:
        return Exchange(self.folder / name, senders, receivers)

    def cards(self, part: Part) -> Cards:
        if isinstance(part, EarlierPart):
            return self.earlier_cards(part)
        found = Cards.load(self.folder / "cards" / self.saved, part.number) if self.saved else self.first_cards(part)
        if self.news:
            found.settle(self.news.receive(part.number))
        return found

    def save(self, cards: Cards, job: str) -> None:
        """Each job has its own copy, so that one which runs twice finds what it found the first time."""
        cards.save(self.folder / "cards" / job)

    def after(self, job: str, news: Exchange | None = None) -> "Progress":
        return replace(self, saved=job, news=news)

    def signatures(self, part: Part, rows: np.ndarray) -> np.ndarray:
        table = fingerprints(part, self.minhash, "signature") if isinstance(part, Shard) else part.read(self.minhash)
        return as_matrix(table["signature"])[rows]

    def first_cards(self, shard: Shard) -> Cards:
        ledger, own = shard.ledger(), shard.read("id", "date", "source")
        dates = own["date"].cast(pa.int64()).fill_null(UNDATED).to_numpy()
        names = fingerprints(shard, self.minhash, "name")["name"].to_numpy()
        found = Cards.of(shard.number, own["id"].combine_chunks(), dates, names, ledger.alive)
        origin = pa.repeat(str(shard.origin * (self.minhash.scope == "input")), shard.rows)
        found.columns["scope"] = label_hashes(own["source"] if self.minhash.scope == "source" else origin)
        sure = ledger.array("language_score") >= SURE
        found.columns["language"] = np.where(sure, label_hashes(ledger["language"]), ANY_LANGUAGE)
        return found

    def count_earlier(self, part: EarlierPart) -> int:
        return len(part.read(self.minhash))

    def earlier_cards(self, part: EarlierPart) -> Cards:
        ids = part.read(self.minhash)["id"].combine_chunks()
        first, nothing = np.full(len(ids), np.iinfo(np.int64).max), np.zeros(len(ids), np.uint64)
        found = Cards.of(part.number, ids, first, nothing, np.ones(len(ids), bool))
        found.columns |= {"scope": nothing + FROZEN, "language": nothing + ANY_LANGUAGE}
        return found
