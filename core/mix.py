"""The order in which a mix of domains is trained on. It is an index: no token is copied."""

import zlib
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import numpy as np

from .tokens import read_index, read_tokens

DOCUMENT = np.dtype([("shard", "i4"), ("start", "i8"), ("length", "i4")])


class Shards:
    """The documents of a folder of token shards, by domain, with a share held out."""

    def __init__(self, folder: Path, validation: float) -> None:
        import pyarrow.parquet as pq

        paths = sorted(folder.glob("*.idx"))
        found: dict[tuple[str, bool], list[np.ndarray]] = {}
        for number, path in enumerate(paths):
            lengths, _ = read_index(path)
            documents = np.empty(len(lengths), DOCUMENT)
            documents["shard"], documents["length"] = number, lengths
            documents["start"] = np.cumsum(lengths, dtype=np.int64) - lengths
            table = pq.read_table(path.with_suffix(".parquet"), columns=["domain", "lot"])
            domains, held_out = (
                table["domain"].combine_chunks().dictionary_encode(),
                table["lot"].to_numpy() < validation,
            )
            for code, domain in enumerate(domains.dictionary.to_pylist()):
                for side in (False, True):
                    chosen = documents[(domains.indices.to_numpy() == code) & (held_out == side)]
                    if len(chosen):
                        found.setdefault((domain, side), []).append(chosen)
        self.train = {domain: np.concatenate(parts) for (domain, side), parts in sorted(found.items()) if not side}
        self.validation = {domain: np.concatenate(parts) for (domain, side), parts in sorted(found.items()) if side}
        # A large corpus has more shards than a process may have open files.
        self.tokens: Callable[[int], np.ndarray] = lru_cache(128)(lambda shard: read_tokens(paths[shard]))


class Stream:
    """One domain's documents end to end, in a new order for each epoch."""

    def __init__(self, shards: Shards, documents: np.ndarray, seed: int, name: str) -> None:
        self.shards, self.documents, self.seed = shards, documents, [seed, zlib.crc32(name.encode())]
        self.size = int(documents["length"].sum(dtype=np.int64))
        self.epoch = lru_cache(2)(self.shuffle)

    def shuffle(self, epoch: int) -> tuple[np.ndarray, np.ndarray]:
        order = np.random.default_rng([*self.seed, epoch]).permutation(len(self.documents))
        return order, np.cumsum(self.documents["length"][order], dtype=np.int64)

    def read(self, start: int, length: int) -> tuple[np.ndarray, np.ndarray]:
        """Tokens, and their positions, which go back to 0 wherever a document begins."""
        tokens, positions = np.empty(length, np.int64), np.empty(length, np.int64)
        filled = 0
        while filled < length:
            epoch, offset = divmod(start + filled, self.size)
            order, ends = self.epoch(epoch)
            index = int(np.searchsorted(ends, offset, "right"))
            shard, first, size = self.documents[order[index]].item()
            left = int(ends[index]) - offset
            count, first = min(left, length - filled), first + size - left
            tokens[filled : filled + count] = self.shards.tokens(shard)[first : first + count]
            positions[filled : filled + count] = np.arange(count)
            filled += count
        return tokens, positions


def dealt(weights: np.ndarray, sequences: int) -> np.ndarray:
    """How many of the first `sequences` go to each group, without going through them.

    A group's k-th sequence falls due at (k + ½) / weight, so the group furthest behind is always next.
    """
    counts = np.floor(weights * max(0, sequences - len(weights)) + 0.5).astype(np.int64)
    for _ in range(sequences - int(counts.sum())):
        counts[np.argmin((counts + 0.5) / weights)] += 1
    return counts


class Interleaved:
    """Sequences of one length from several streams. Any of them can be read first."""

    def __init__(self, streams: dict[str, Stream], weights: dict[str, float], length: int, starts: dict[str, int]):
        self.streams, self.length, self.starts = streams, length, starts
        self.names = sorted(weights)
        self.weights = np.array([weights[name] for name in self.names])

    def cursors(self, sequences: int) -> dict[str, int]:
        """Where each stream stands after so many sequences."""
        counts = dict(zip(self.names, dealt(self.weights, sequences).tolist(), strict=True))
        return self.starts | {name: self.starts.get(name, 0) + count * self.length for name, count in counts.items()}

    def read(self, first: int, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Rows of `length + 1` tokens and positions. The extra token is the last one's target."""
        counts, rows = dealt(self.weights, first), []
        for _ in range(count):
            group = int(np.argmin((counts + 0.5) / self.weights))
            start = self.starts.get(self.names[group], 0) + int(counts[group]) * self.length
            rows.append(self.streams[self.names[group]].read(start, self.length + 1))
            counts[group] += 1
        return np.stack([tokens for tokens, _ in rows]), np.stack([positions for _, positions in rows])
