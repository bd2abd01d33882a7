"""One part of a mix as an endless run of tokens, in a new order for each epoch."""

import math
import zlib
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

DOCUMENT = np.dtype([("shard", "<i4"), ("length", "<i4"), ("start", "<i8"), ("end", "<i8")])
"""`start` is in its shard. `end` counts the tokens of its part, up to and including its own."""
ONE_BLOCK = 1 << 14


class Stream:
    """The index is stored in a random order, so any block of it is an even sample of the whole part.

    An epoch shuffles the blocks, and each block's documents. That takes memory for the square root of their number.
    """

    def __init__(self, documents: np.ndarray, shards: Sequence[str], dtype: np.dtype, seed: int, name: str) -> None:
        self.documents, self.shards, self.dtype = documents, shards, dtype
        self.size, count = int(documents["end"][-1]), len(documents)
        # Two phases go on from each other in a part only if it has the same documents in both.
        self.identity = f"{name}: {count} documents, {self.size} tokens"
        self.seed = [seed, zlib.crc32(self.identity.encode())]
        self.width = count if count <= ONE_BLOCK else math.isqrt(count)
        self.epoch, self.block = lru_cache(2)(self.shuffle_blocks), lru_cache(2)(self.shuffle_block)

    def shuffle_blocks(self, epoch: int) -> tuple[np.ndarray, np.ndarray]:
        sizes = np.diff(self.documents["end"][self.width - 1 : -1 : self.width], prepend=0, append=self.size)
        order = np.random.default_rng([*self.seed, epoch, 0]).permutation(len(sizes))
        return order, np.concatenate([[0], np.cumsum(sizes[order])])

    def shuffle_block(self, epoch: int, block: int) -> tuple[np.ndarray, np.ndarray]:
        own = self.documents[block * self.width : (block + 1) * self.width]
        own = own[np.random.default_rng([*self.seed, epoch, 1 + block]).permutation(len(own))]
        return own, np.concatenate([[0], np.cumsum(own["length"], dtype=np.int64)])

    def read(self, start: int, length: int) -> tuple[np.ndarray, np.ndarray]:
        """Tokens, and their positions, which go back to 0 wherever a document begins."""
        tokens, counts, filled = np.empty(length, self.dtype), list[int](), 0
        while filled < length:
            epoch, offset = divmod(start + filled, self.size)
            order, bounds = self.epoch(epoch)
            place = int(bounds.searchsorted(offset, "right")) - 1
            offset -= int(bounds[place])
            documents, bounds = self.block(epoch, int(order[place]))
            first, last = bounds.searchsorted([offset, offset + length - filled - 1], "right") - 1
            skipped = offset - int(bounds[first])
            for shard, size, begin, _ in documents[first : last + 1].tolist():
                counts.append(count := min(size - skipped, length - filled))
                # A shuffle goes all over more shards than a process may hold open, and opening costs less than mapping.
                with open(self.shards[shard], "rb", buffering=0) as file:
                    file.seek((begin + skipped) * self.dtype.itemsize)
                    file.readinto(tokens[filled : filled + count].data)
                filled, skipped = filled + count, 0
        return tokens, np.arange(length) - np.repeat(np.cumsum(counts) - counts, counts)
