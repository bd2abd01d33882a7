"""Keys and values in one pool. A prompt has one span of it, which all its samples read, and each sample has another."""

from bisect import bisect
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from ..attention import Call, Trie, has_flash

# Heads narrower than this are a toy's, which is done before the CPU kernel is compiled.
KERNEL_CHANNELS = 32


class Pool:
    def __init__(self, capacity: int) -> None:
        self.capacity, self.free = capacity, [(0, capacity)]
        self.layers: list[tuple[Tensor, Tensor]] = []

    def reserve(self, sizes: list[int]) -> list[int] | None:
        """The starts of spans of these sizes, if there is room for them all."""
        free, starts = self.free.copy(), []
        for size in sizes:
            if (gap := next((n for n, (start, end) in enumerate(free) if end - start >= size), None)) is None:
                return None
            start, end = free[gap]
            free[gap : gap + 1] = [(start + size, end)] if start + size < end else []
            starts.append(start)
        self.free = free
        return starts

    def release(self, start: int, size: int) -> None:
        end = start + size
        first = last = bisect(self.free, (start, end))
        if first and self.free[first - 1][1] == start:
            first -= 1
            start = self.free[first][0]
        if last < len(self.free) and self.free[last][0] == end:
            end, last = self.free[last][1], last + 1
        self.free[first:last] = [(start, end)]

    def write(self, layer: int, places: Tensor, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        if layer == len(self.layers):
            dtype = torch.float32 if key.is_cpu else key.dtype
            keys, values = (part.new_empty(self.capacity, *part.shape[1:], dtype=dtype) for part in (key, value))
            self.layers.append((keys, values))
        for stored, part in zip(self.layers[layer], (key, value), strict=True):
            stored.index_copy_(0, places, part.to(stored.dtype))
        return self.layers[layer]


class Prefill:
    """Attends as a prefix batch does, and leaves each prompt in its span."""

    def __init__(self, pool: Pool, prompts: list[list[int]], starts: list[int], device: torch.device) -> None:
        self.pool = pool
        self.trie = Trie(prompts, device)
        self.layer = 0
        places = [start + np.arange(len(prompt)) for start, prompt in zip(starts, prompts, strict=True)]
        self.places, self.sources = (torch.from_numpy(np.concatenate(p)).to(device) for p in (places, self.trie.paths))

    def attend(self, call: Call) -> Tensor:
        self.pool.write(self.layer, self.places, call.key[self.sources], call.value[self.sources])
        self.layer += 1
        return self.trie.attend(call)


class Step:
    """One new token for each sample. A prompt's samples stand together, and are equally long."""

    def __init__(self, pool: Pool, spans: np.ndarray, device: torch.device) -> None:
        """Each row of `spans` is the start and length of a sample's prompt, and then of its own tokens."""
        self.pool, self.spans, self.layer, self.device = pool, spans, 0, device
        self.places = torch.from_numpy(spans[:, 2] + spans[:, 3] - 1).to(device)
        self.prepared: dict[int | None, Any] = {}

    def visible(self, window: int | None) -> np.ndarray:
        if not window:
            return self.spans
        prompt, shared, own, added = self.spans.T
        recent = np.minimum(added, window)
        older = np.minimum(shared, window - recent)
        return np.stack([prompt + shared - older, older, own + added - recent, recent], 1)

    def attend(self, call: Call) -> Tensor:
        keys, values = self.pool.write(self.layer, self.places, call.key, call.value)
        self.layer += 1
        if has_flash(call.query, call.value):
            return self.by_flash(call, keys, values)
        if keys.is_cpu and keys.shape[-1] >= KERNEL_CHANNELS:
            from .kernel import attend_in_place

            queries = (call.query.float() * call.scale).contiguous().numpy()
            spans = self.visible(call.window)
            attended = attend_in_place(queries, keys.numpy(), values.numpy(), spans, torch.get_num_threads())
            return torch.from_numpy(attended).to(call.value.dtype)
        return self.by_gathering(call, keys, values)

    def by_gathering(self, call: Call, keys: Tensor, values: Tensor) -> Tensor:
        """For any device. It copies what one layer reads, for as long as it reads it."""
        if call.window not in self.prepared:
            prompt, shared, own, added = self.visible(call.window).T[..., None]
            seen = np.arange((shared + added).max())
            places = np.where(seen < shared, prompt + seen, own + np.minimum(seen - shared, added - 1))
            self.prepared[call.window] = [torch.from_numpy(a).to(self.device) for a in (places, seen < shared + added)]
        places, mask = self.prepared[call.window]
        key, value = (p.index_select(0, places.flatten()).unflatten(0, places.shape) for p in (keys, values))
        query = call.query.unflatten(1, (keys.shape[1], -1)).to(keys.dtype)
        parts = (query, key.transpose(1, 2), value.transpose(1, 2), mask[:, None, None])
        return scaled_dot_product_attention(*parts, scale=call.scale).flatten(1, 2).to(call.value.dtype)

    def by_flash(self, call: Call, keys: Tensor, values: Tensor) -> Tensor:
        """Attend to the prompts and to the samples' own tokens apart, and join the two by their softmax sums."""
        samples, heads, channels = call.query.shape
        group = heads // keys.shape[1]
        if call.window not in self.prepared:
            self.prepared[call.window] = self.flash_spans(self.visible(call.window), group)
        # The heads that share keys count as successive queries, so that those keys are read once.
        query = call.query.unflatten(1, (-1, group)).transpose(1, 2).reshape(samples * group, -1, channels)
        (prompt, prompt_sum), (own, own_sum) = (
            torch.ops.aten._flash_attention_forward(
                query, keys, values, *spans, 0.0, False, False, scale=call.scale, seqused_k=lengths
            )[:2]
            for *spans, lengths in self.prepared[call.window]
        )
        # A window may have left the prompt behind, and the sum over no keys comes back as +inf.
        share = (prompt_sum.nan_to_num(posinf=-torch.inf) - own_sum).sigmoid().T[..., None]
        attended = own.lerp(prompt, share.to(own.dtype))
        return attended.unflatten(0, (samples, group)).transpose(1, 2).flatten(1, 2)

    def flash_spans(self, spans: np.ndarray, group: int) -> list[tuple[Any, ...]]:
        prepared = []
        for firsts, column in ((np.flatnonzero(np.diff(self.spans[:, 0], prepend=-1)), 0), (np.arange(len(spans)), 2)):
            queries = np.append(firsts, len(spans)) * group
            (starts, lengths) = spans[firsts, column : column + 2].T
            arrays = (queries, np.append(starts, self.pool.capacity), lengths)
            bounds, origins, used = (torch.as_tensor(a, dtype=torch.int32).contiguous().to(self.device) for a in arrays)
            prepared.append((bounds, origins, int(np.diff(queries).max()), max(1, int(lengths.max())), used))
        return prepared
