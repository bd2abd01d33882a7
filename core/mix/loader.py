"""Training sequences from a stored mix."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import UserError
from ..storage import read_json
from .dealing import deal, dealt, grow
from .streams import DOCUMENT, Stream

PLAN, INDEX = "mix.json", "index.bin"


class Sequences:
    """Sequences of one length, each from one stream. Any of them can be read first."""

    def __init__(
        self, groups: Sequence[Sequence[tuple[float, Stream]]], length: int, starts: Mapping[str, int]
    ) -> None:
        """`groups` has the weighted parts of each. `starts` is where an earlier phase left each stream."""
        self.length, self.starts = length, dict(starts)
        self.streams = [stream for parts in groups for _, stream in parts]
        leaves = iter(range(len(self.streams)))
        _, self.tree = grow([grow([(weight, next(leaves)) for weight, _ in parts]) for parts in groups])

    def cursor(self, leaf: int, sequences: int) -> int:
        return self.starts.get(self.streams[leaf].identity, 0) + sequences * self.length

    def cursors(self, sequences: int) -> dict[str, int]:
        """Where each stream stands after so many sequences."""
        counts = dealt(self.tree, sequences).items()
        return self.starts | {self.streams[leaf].identity: self.cursor(leaf, count) for leaf, count in counts}

    def read(self, first: int, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Rows of `length + 1` tokens and positions. The extra token is the last one's target."""
        tokens, positions = np.empty((2, count, self.length + 1), np.int64)
        for leaf, before, rows in deal(self.tree, first, range(count)):
            run, places = self.streams[leaf].read(self.cursor(leaf, before), len(rows) * self.length + 1)
            for start, row in zip(range(0, len(run), self.length), rows, strict=False):
                own = slice(start, start + self.length + 1)
                tokens[row], positions[row] = run[own], places[own]
        return tokens, np.minimum(positions, np.arange(self.length + 1), out=positions)

    def batch(self, step: int, sequences: int, rank: int = 0, ranks: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """One rank's rows of a step of so many sequences. The step is the same for any number of ranks."""
        first, end = (step * sequences + sequences * own // ranks for own in (rank, rank + 1))
        return self.read(first, end - first)


class Mixture:
    def __init__(self, mix: Path | str, tokens: Path | str, seed: int = 0) -> None:
        """`mix` is the folder of one phase's mix, and `tokens` the folder of shards that it was made from."""
        self.plan, self.seed = read_json(Path(mix, PLAN)), seed
        self.index = np.asarray(np.memmap(Path(mix, INDEX), DOCUMENT, "r"))
        self.shards = [str(Path(tokens, name)) for name in self.plan["shards"]]
        for shard, size in zip(map(Path, self.shards), self.plan["shards"].values(), strict=True):
            if not shard.is_file() or shard.stat().st_size != size:
                raise UserError(f"{shard} is missing, cut short, or not the shard that the mix was made from.")

    def stream(self, part: dict[str, Any], seed: int) -> Stream:
        documents = self.index[part["first"] : part["first"] + part["documents"]]
        return Stream(documents, self.shards, np.dtype(self.plan["dtype"]), seed, f"{part['group']} {part['topic']}")

    def sequences(self, length: int, starts: Mapping[str, int] | None = None) -> Sequences:
        groups: dict[str, list[tuple[float, Stream]]] = {}
        for part in self.plan["parts"]:
            if part["weight"]:
                groups.setdefault(part["group"], []).append((part["weight"], self.stream(part, self.seed)))
        return Sequences(list(groups.values()), length, starts or {})

    def validation(self) -> dict[str, Stream]:
        """Each group's held-out documents, in an order that no seed changes."""
        return {part["group"]: self.stream(part, 0) for part in self.plan["parts"] if part["held_out"]}
