"""One part of a mix as an endless run of tokens, in a new order for each epoch."""

import math
import zlib
from bisect import bisect_left, bisect_right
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

    def shuffle_blocks(self, epoch: int) -> tuple[np.ndarray, memoryview]:
        sizes = np.diff(self.documents["end"][self.width - 1 : -1 : self.width], prepend=0, append=self.size)
        order = np.random.default_rng([*self.seed, epoch, 0]).permutation(len(sizes))
        return order, np.cumulative_sum(sizes[order], include_initial=True).data

    def shuffle_block(self, epoch: int, block: int) -> tuple[np.ndarray, memoryview]:
        own = self.documents[block * self.width : (block + 1) * self.width]
        own = own[np.random.default_rng([*self.seed, epoch, 1 + block]).permutation(len(own))]
        return own, np.cumulative_sum(own["length"], dtype=np.int64, include_initial=True).data

    def read(self, start: int, length: int) -> tuple[np.ndarray, np.ndarray]:
        """Tokens, and their positions, which go back to 0 wherever a document begins."""
        tokens, positions, filled = np.empty(length, self.dtype), np.arange(length), 0
        while filled < length:
            epoch, offset = divmod(start + filled, self.size)
            order, bounds = self.epoch(epoch)
            place = bisect_right(bounds, offset) - 1
            offset -= bounds[place]
            documents, bounds = self.block(epoch, int(order[place]))
            first, end = bisect_right(bounds, offset) - 1, bisect_left(bounds, offset + length - filled)
            skipped = offset - bounds[first]
            for shard, size, begin, _ in documents[first:end].tolist():
                count = min(size - skipped, length - filled)
                # A shuffle goes all over more shards than a process may hold open, and opening costs less than mapping.
                with open(self.shards[shard], "rb", buffering=0) as file:
                    file.seek((begin + skipped) * self.dtype.itemsize)
                    file.readinto(tokens[filled : filled + count].data)
                positions[filled : filled + count] -= filled
                filled, skipped = filled + count, 0
        return tokens, positions
