"""Attention under the document mask, which does no work for what is masked and builds no mask of a whole row."""

from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.distributed.device_mesh import DeviceMesh
from torch.nn.functional import scaled_dot_product_attention

from ..attention import Call, by_flash, has_flash, spans_of
from ..parallel.footprint import KEPT_KEYS
from ..parallel.mesh import gather

CPU_TILE, GPU_TILE, SHORT_ROW = 64, 512, 128


class Tile(NamedTuple):
    first_key: int
    keys: int
    lengths: tuple[int, ...]
    """The queries that it has of each document. Their own keys come last, and all before those are seen."""

    def of(self, keys: Tensor) -> Tensor:
        return keys.narrow(1, self.first_key, self.keys)


class Documents:
    """Runs of queries, end to end. Each attends to a run of keys: its document, up to its own last token."""

    def __init__(self, queries: np.ndarray, keys: np.ndarray, device: str) -> None:
        self.queries, self.keys, self.device = queries, keys, device
        # A copy to a GPU in the middle of a pass would wait for all the work before it.
        self.spans = spans_of(queries, keys, device)

    def attend(self, call: Call) -> Tensor:
        if has_flash(call.query, call.value):
            return by_flash(call, self.spans)
        _, kv_heads, channels = call.key.shape
        query = (call.query.float() * call.scale).reshape(len(call.query), kv_heads, -1)
        query, key, value = (part.transpose(0, 1).float().contiguous() for part in (query, call.key, call.value))
        with torch.autocast(self.device, enabled=False):
            attended = Tiled.apply(query.view(kv_heads, -1, channels), key, value, self.tiles)
        return attended.view(query.shape).transpose(0, 1).reshape(call.query.shape).to(call.value.dtype)

    @cached_property
    def tiles(self) -> list[Tile]:
        """A long document is cut up, and short ones share a tile."""
        size = CPU_TILE if self.device == "cpu" else GPU_TILE
        first = 0
        tiles: list[Tile] = []
        for queries, keys in zip(self.queries.tolist(), self.keys.tolist(), strict=True):
            last = tiles[-1] if tiles else None
            if last and queries == keys and sum(last.lengths) == last.keys <= size - queries:
                tiles[-1] = Tile(last.first_key, last.keys + keys, (*last.lengths, queries))
            else:
                ends = [*range(size, queries, size), queries]
                tiles += [Tile(first, keys - queries + end, (end - start,)) for start, end in pairwise([0, *ends])]
            first += keys
        return tiles


class SharedDocuments(Documents):
    """One context rank's queries. All ranks' keys and values are gathered, and `seen` picks each run's from them."""

    def __init__(self, queries: np.ndarray, keys: np.ndarray, seen: Tensor, mesh: DeviceMesh) -> None:
        super().__init__(queries, keys, mesh.device_type)
        self.seen, self.mesh = seen, mesh

    def attend(self, call: Call) -> Tensor:
        key, value = gather(torch.stack([call.key, call.value], 1), self.mesh).index_select(0, self.seen).unbind(1)
        return super().attend(call._replace(key=key, value=value))


class ShortRows:
    """Whole rows, too short for tiles to pay. They are attended all at once, each under its own mask."""

    def __init__(self, positions: np.ndarray) -> None:
        distance = np.subtract.outer(*[np.arange(positions.shape[1])] * 2)
        self.mask = torch.from_numpy((distance >= 0) & (distance <= positions[:, None, :, None]))

    def attend(self, call: Call) -> Tensor:
        query, key, value = (part.unflatten(0, (len(self.mask), -1)).transpose(1, 2) for part in call[:3])
        attended = scaled_dot_product_attention(query, key, value, self.mask, scale=call.scale, enable_gqa=True)
        return attended.transpose(1, 2).flatten(0, 1)


def is_short(length: int, device: str) -> bool:
    return device == "cpu" and length <= SHORT_ROW


@lru_cache(128)
def mask_of(device: str, group: int, lengths: tuple[int, ...]) -> Tensor:
    document = np.repeat(np.arange(len(lengths)), lengths)
    visible = np.tril(document[:, None] == document).repeat(group, 0)
    return torch.from_numpy(np.where(visible, np.float32(0), np.float32(-np.inf))).to(device)


def weights_of(query: Tensor, key: Tensor, tile: Tile) -> Tensor:
    scores, own = torch.bmm(query, key.mT), sum(tile.lengths)
    scores.narrow(2, tile.keys - own, own).add_(mask_of(query.device.type, query.shape[1] // own, tile.lengths))
    return torch.softmax(scores, -1, out=scores)


class Tiled(torch.autograd.Function):
    """Queries are [key head, token and head of its group, channel], so that even a small tile has large products."""

    @staticmethod
    def forward(ctx: Any, query: Tensor, key: Tensor, value: Tensor, tiles: list[Tile]) -> Tensor:
        group = query.shape[1] // sum(sum(tile.lengths) for tile in tiles)
        ctx.tiles = tiles
        ctx.heights = [group * sum(tile.lengths) for tile in tiles]
        attended = []
        kept = []
        for tile, own in zip(tiles, query.split(ctx.heights, 1), strict=True):
            weights = weights_of(own, tile.of(key), tile)
            attended.append(torch.bmm(weights, tile.of(value)))
            kept.append(weights if tile.keys <= KEPT_KEYS and ctx.needs_input_grad[0] else None)
        ctx.save_for_backward(query, key, value, *kept)
        return torch.cat(attended, 1)

    @staticmethod
    def backward(ctx: Any, attended: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        query, key, value, *kept = ctx.saved_tensors
        of_query = []
        of_key = torch.zeros_like(key)
        of_value = torch.zeros_like(value)
        pieces = (whole.contiguous().split(ctx.heights, 1) for whole in (query, attended))
        for tile, weights, own, outer in zip(ctx.tiles, kept, *pieces, strict=True):
            keys = tile.of(key)
            weights = weights_of(own, keys, tile) if weights is None else weights
            tile.of(of_value).baddbmm_(weights.mT, outer)
            scores = torch._softmax_backward_data(torch.bmm(outer, tile.of(value).mT), weights, -1, weights.dtype)
            tile.of(of_key).baddbmm_(scores.mT, own)
            of_query.append(torch.bmm(scores, keys))
        return torch.cat(of_query, 1), of_key, of_value, None
