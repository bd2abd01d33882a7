"""Attention under the document mask, which does no work for what is masked and builds no mask of a whole row."""

from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.distributed.device_mesh import DeviceMesh

from ..attention import Call, Spans, by_flash, has_flash, spans_of
from ..parallel.mesh import gather

CPU_TILE, GPU_TILE = 64, 1024
# Weights over more keys than this are computed again in the backward pass, so memory is linear in the length.
KEPT_KEYS = 1024


class Tile(NamedTuple):
    queries: slice
    keys: slice
    mask: Tensor
    """Over the queries' own keys, which come last. All before those are seen."""


class Documents:
    """Runs of queries, end to end. Each attends to a run of keys: its document, up to its own last token."""

    def __init__(self, queries: np.ndarray, keys: np.ndarray, device: str) -> None:
        self.queries, self.keys, self.device = queries, keys, device

    def attend(self, call: Call) -> Tensor:
        if has_flash(call.query, call.value):
            return by_flash(call, self.spans)
        with torch.autocast(self.device, enabled=False):
            parts = (part.float() for part in (call.query, call.key, call.value))
            return Tiled.apply(*parts, call.scale, self.tiles).to(call.value.dtype)

    @cached_property
    def spans(self) -> Spans:
        return spans_of(self.queries, self.keys, self.device)

    @cached_property
    def tiles(self) -> list[Tile]:
        """A long document is cut up, and short ones share a tile."""
        size, query, key = CPU_TILE if self.device == "cpu" else GPU_TILE, 0, 0
        found: list[tuple[int, int, int, list[int]]] = []
        for queries, keys in zip(self.queries.tolist(), self.keys.tolist(), strict=True):
            if found and queries == keys and found[-1][2] == 0 and sum(found[-1][3]) + queries <= size:
                found[-1][3].append(queries)
            else:
                starts = range(0, queries, size)
                found += [(query + n, key, keys - queries + n, [min(size, queries - n)]) for n in starts]
            query, key = query + queries, key + keys
        return [
            Tile(slice(query, query + sum(own)), slice(key, key + earlier + sum(own)), mask_of(self.device, *own))
            for query, key, earlier, own in found
        ]


class SharedDocuments(Documents):
    """One context rank's queries. All ranks' keys and values are gathered, and `seen` picks each run's from them."""

    def __init__(self, queries: np.ndarray, keys: np.ndarray, seen: Tensor, mesh: DeviceMesh) -> None:
        super().__init__(queries, keys, mesh.device_type)
        self.seen, self.mesh = seen, mesh

    def attend(self, call: Call) -> Tensor:
        key, value = gather(torch.stack([call.key, call.value], 1), self.mesh).index_select(0, self.seen).unbind(1)
        return super().attend(call._replace(key=key, value=value))


@lru_cache(128)
def mask_of(device: str, *lengths: int) -> Tensor:
    document = np.repeat(np.arange(len(lengths)), lengths)
    visible = np.tril(document[:, None] == document)
    return torch.from_numpy(np.where(visible, np.float32(0), np.float32(-np.inf))[:, None]).to(device)


def grouped(tensor: Tensor, kv_heads: int) -> Tensor:
    """[token, head, channel] as [key head, token, head of its group, channel]."""
    return tensor.unflatten(1, (kv_heads, -1)).transpose(0, 1)


def weights_of(query: Tensor, key: Tensor, tile: Tile) -> Tensor:
    scores = torch.bmm(query[:, tile.queries].flatten(1, 2), key[:, tile.keys].mT)
    own = len(tile.mask)
    scores.unflatten(1, (own, -1))[..., -own:].add_(tile.mask)
    return torch.softmax(scores, -1, out=scores)


class Tiled(torch.autograd.Function):
    """The heads that share a key are rows of one product, which keeps even a small tile's products efficient."""

    @staticmethod
    def forward(ctx: Any, query: Tensor, key: Tensor, value: Tensor, scale: float, tiles: list[Tile]) -> Tensor:
        heads, attended, kept = key.shape[1], torch.empty_like(query, memory_format=torch.contiguous_format), []
        query = torch.mul(grouped(query, heads), scale, out=query.new_empty(grouped(query, heads).shape))
        key, value, places = key.transpose(0, 1), value.transpose(0, 1), grouped(attended, heads)
        for tile in tiles:
            weights = weights_of(query, key, tile)
            places[:, tile.queries] = torch.bmm(weights, value[:, tile.keys]).unflatten(1, (len(tile.mask), -1))
            kept.append(weights if weights.shape[-1] <= KEPT_KEYS and ctx.needs_input_grad[0] else None)
        ctx.save_for_backward(query, key, value, *kept)
        ctx.scale, ctx.tiles = scale, tiles
        return attended

    @staticmethod
    def backward(ctx: Any, attended: Tensor) -> tuple[Tensor, Tensor, Tensor, None, None]:
        query, key, value, *kept = ctx.saved_tensors
        of_query, of_key, of_value = attended.new_empty(attended.shape), *key.new_zeros(2, *key.shape)
        places, attended = grouped(of_query, len(key)), grouped(attended, len(key)).contiguous()
        for tile, weights in zip(ctx.tiles, kept, strict=True):
            weights = weights_of(query, key, tile) if weights is None else weights
            own = attended[:, tile.queries].flatten(1, 2)
            of_value[:, tile.keys].baddbmm_(weights.mT, own)
            scores = torch._softmax_backward_data(torch.bmm(own, value[:, tile.keys].mT), weights, -1, weights.dtype)
            of_key[:, tile.keys].baddbmm_(scores.mT, query[:, tile.queries].flatten(1, 2))
            moved = torch.bmm(scores, key[:, tile.keys]).unflatten(1, (len(tile.mask), -1))
            torch.mul(moved, ctx.scale, out=places[:, tile.queries])
        return of_query, of_key.transpose(0, 1), of_value.transpose(0, 1), None, None
