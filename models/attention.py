"""Attention over one row of tokens in which sequences share their beginnings."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

# Smaller tiles waste less on tokens that are masked, and cost more calls.
CPU_TILE, GPU_TILE = 96, 1024
UNSUPPORTED = ("softcap", "s_aux", "position_bias")


class Call(NamedTuple):
    """What a layer asks for. Tensors are [token, head, channel]."""

    query: Tensor
    key: Tensor
    value: Tensor
    scale: float
    window: int | None
    dropout: float


class Spans(NamedTuple):
    """Where each run of queries begins, and the run of keys that it attends to."""

    queries: Tensor
    keys: Tensor
    most_queries: int
    most_keys: int


class Attender(Protocol):
    def attend(self, call: Call) -> Tensor: ...


def window_of(layer: Any) -> int | None:
    """From the config, as the model's own mask is. Not every layer passes its window on."""
    types = getattr(layer.config, "layer_types", None)
    slides = not types or types[layer.layer_idx] == "sliding_attention"
    return (getattr(layer.config, "sliding_window", None) or None) if slides else None


# The runs differ from pass to pass, so a compiled layer leaves its attention out.
@torch.compiler.disable
def attend(
    layer: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: None, attender: Attender, **options: Any
) -> tuple[Tensor, None]:
    if attention_mask is not None or any(options.get(name) is not None for name in UNSUPPORTED):
        raise NotImplementedError("This is not plain attention.")
    # Under autocast, rotary embeddings leave queries and keys in fp32.
    query, key, value = (part.squeeze(0).transpose(0, 1).to(value.dtype) for part in (query, key, value))
    scale = options.get("scaling") or query.shape[-1] ** -0.5
    return attender.attend(Call(query, key, value, scale, window_of(layer), options.get("dropout", 0.0)))[None], None


AttentionInterface.register("herder", attend)


@contextmanager
def sharing(model: Any) -> Iterator[None]:
    """Within this, the model takes an `attender` in place of a mask."""
    config = model.config.get_text_config()
    usual, config._attn_implementation = config._attn_implementation, "herder"
    try:
        yield
    finally:
        config._attn_implementation = usual


def has_flash(query: Tensor, value: Tensor) -> bool:
    channels = query.shape[-1]
    fits = channels == value.shape[-1] <= 192 and channels % 8 == 0
    return query.is_cuda and query.dtype == torch.bfloat16 and fits and torch.cuda.get_device_capability()[0] >= 8


def offsets(sizes: Any, device: torch.device | str) -> Tensor:
    return torch.as_tensor(np.cumsum([0, *sizes]), dtype=torch.int32, device=device)


def spans_of(queries: Any, keys: Any, device: torch.device | str) -> Spans:
    """From the length of each run."""
    return Spans(offsets(queries, device), offsets(keys, device), int(max(queries)), int(max(keys)))


def by_flash(call: Call, spans: Spans) -> Tensor:
    """FlashAttention's causal mask aligns each run of queries with the end of its keys."""
    window = {"window_size_left": call.window - 1, "window_size_right": 0} if call.window else {}
    return torch.ops.aten._flash_attention_forward(
        call.query, call.key, call.value, *spans, call.dropout, True, False, scale=call.scale, **window
    )[0]


class Trie:
    """Sequences laid out in a row, depth first. A token sees only those on its own path."""

    def __init__(self, sequences: Sequence[Any], device: torch.device | str) -> None:
        """The sequences are all lists, or all arrays."""
        self.device = torch.device(device)
        self.tiled: dict[int | None, tuple[Tensor, list[Tensor]]] = {}
        self.paths = [np.zeros(0, int)] * len(sequences)
        """For each sequence, the places of its tokens."""
        self.branches: list[tuple[np.ndarray, int]] = []
        """In the row's order, each path that adds tokens, and how many."""
        room = sum(map(len, sequences))
        ids, positions, reach = (np.zeros(room, int) for _ in range(3))
        path, end = self.paths[0], 0
        for index in sorted(range(len(sequences)), key=sequences.__getitem__):
            tokens = np.array(sequences[index])
            common = min(len(tokens), len(path))
            shared = int(np.append(ids[path[:common]] != tokens[:common], True).argmax())
            start, end = end, end + len(tokens) - shared
            path = self.paths[index] = np.concatenate([path[:shared], np.arange(start, end)])
            ids[start:end] = tokens[shared:]
            positions[start:end] = range(shared, len(tokens))
            reach[path] = end
            if end > start:
                self.branches.append((path, end - start))
        self.ids, self.positions = ids[:end], positions[:end]
        self.reach = reach[:end]
        """A token is seen from its own place up to this one."""

    def inputs(self) -> dict[str, Any]:
        ids, positions = (torch.as_tensor(row, device=self.device)[None] for row in (self.ids, self.positions))
        return {"input_ids": ids, "position_ids": positions, "attender": self, "use_cache": False}

    def attend(self, call: Call) -> Tensor:
        return self.by_branch(call) if has_flash(call.query, call.value) else self.by_tile(call)

    @cached_property
    def spans(self) -> tuple[Tensor, Spans]:
        paths, added = zip(*self.branches, strict=True)
        seen = torch.as_tensor(np.concatenate(paths), device=self.device)
        lengths = list(map(len, paths))
        return seen, spans_of(added, lengths, self.device)

    def by_branch(self, call: Call) -> Tensor:
        seen, spans = self.spans
        key, value = call.key.index_select(0, seen), call.value.index_select(0, seen)
        return by_flash(call._replace(key=key, value=value), spans)

    def tiles(self, window: int | None, dtype: torch.dtype) -> tuple[Tensor, list[Tensor]]:
        """Cut the row into runs. Return the places that each run sees, and its mask over them."""
        seen = []
        masks = []
        start = 0
        while start < len(self.ids):
            earlier = np.flatnonzero(self.reach[:start] > start)
            # Each tile copies the keys that it sees, so tiles grow with those.
            size = max(CPU_TILE if self.device.type == "cpu" else GPU_TILE, len(earlier) // 2)
            own = np.arange(start, min(start + size, len(self.ids)))
            places = np.concatenate([earlier, own])
            visible = (places <= own[:, None]) & (own[:, None] < self.reach[places])
            if window:
                visible &= self.positions[own, None] - self.positions[places] < window
            masks.append(torch.where(torch.as_tensor(visible, device=self.device), 0, -torch.inf).to(dtype))
            seen.append(places)
            start += size
        return torch.as_tensor(np.concatenate(seen), device=self.device), masks

    def by_tile(self, call: Call) -> Tensor:
        if call.window not in self.tiled:
            self.tiled[call.window] = self.tiles(call.window, call.query.dtype)
        seen, masks = self.tiled[call.window]
        heights, widths = zip(*(mask.shape for mask in masks), strict=True)
        queries = call.query.split(heights)
        keys, values = (part.index_select(0, seen).split(widths) for part in (call.key, call.value))
        attended = []
        for *parts, mask in zip(queries, keys, values, masks, strict=True):
            query, key, value = (part.transpose(0, 1)[None] for part in parts)
            attended.append(
                scaled_dot_product_attention(query, key, value, mask, call.dropout, scale=call.scale, enable_gqa=True)
            )
        return torch.cat([tile.squeeze(0).transpose(0, 1) for tile in attended])
