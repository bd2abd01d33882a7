"""K responses to each prompt, from one prefill and one copy of the prompt's keys and values."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from ..core.recipe.posttrain import Decoding
from .prefix import logits_only_at


class Sample(NamedTuple):
    ids: list[int]
    """Without the token that stopped it."""
    stopped: bool


class SharedCache:
    """Keys and values, as [prompt, head, place, channel] for prompts and with a further axis for the K samples."""

    def __init__(self, lengths: Tensor, k: int, steps: int) -> None:
        self.k, self.steps, self.step = k, steps, -1
        self.padding = torch.arange(int(lengths.max()), device=lengths.device) >= lengths[:, None]
        self.live = torch.arange(len(lengths) * k, device=lengths.device)
        self.layers: dict[Any, tuple[Tensor, Tensor, Tensor, Tensor]] = {}

    def prefill(self, layer: Any, query: Tensor, key: Tensor, value: Tensor, scale: float | None) -> Tensor:
        key, value = key.to(value.dtype).contiguous(), value.contiguous()
        own = [part.new_zeros(*part.shape[:2], self.k, self.steps, part.shape[-1]) for part in (key, value)]
        self.layers[layer] = (key, value, own[0], own[1])
        # Padding is on the right, where the causal mask already hides it.
        attended = scaled_dot_product_attention(query, key, value, is_causal=True, scale=scale, enable_gqa=True)
        return attended.transpose(1, 2)

    def decode(self, layer: Any, query: Tensor, key: Tensor, value: Tensor, scale: float | None) -> Tensor:
        prompt_keys, prompt_values, own_keys, own_values = self.layers[layer]
        prompts, heads, length, channels = prompt_keys.shape
        prompt, sample, group = self.live // self.k, self.live % self.k, query.shape[1] // heads
        own_keys[prompt, :, sample, self.step] = key[:, :, 0].to(own_keys.dtype)
        own_values[prompt, :, sample, self.step] = value[:, :, 0]
        queries = own_keys.new_zeros(prompts, heads, self.k, group, channels)
        scaled = query * (scale or channels**-0.5)
        queries[prompt, :, sample] = scaled.reshape(-1, heads, group, channels).to(queries.dtype)
        to_prompt = (queries.flatten(2, 3) @ prompt_keys.mT).masked_fill(self.padding[:, None, None], -torch.inf)
        to_own = (queries @ own_keys[..., : self.step + 1, :].mT).flatten(2, 3)
        weights = torch.cat([to_prompt, to_own], -1).float().softmax(-1).to(own_values.dtype)
        attended = (weights[..., :length] @ prompt_values).unflatten(2, (self.k, group))
        attended += weights[..., length:].unflatten(2, (self.k, group)) @ own_values[..., : self.step + 1, :]
        return attended[prompt, :, sample].flatten(1, 2)[:, None]


def attend(
    layer: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: None, **options: Any
) -> tuple[Tensor, None]:
    cache = options["shared_cache"]
    return (cache.prefill if cache.step < 0 else cache.decode)(layer, query, key, value, options.get("scaling")), None


AttentionInterface.register("herder_shared", attend)


@contextmanager
def sharing(model: Any) -> Iterator[None]:
    usual = model.config._attn_implementation
    model.set_attn_implementation("herder_shared")
    try:
        yield
    finally:
        model.set_attn_implementation(usual)


def choose(logits: Tensor, draws: Tensor, decoding: Decoding) -> Tensor:
    """Each row's token, by inverting its distribution at that row's own uniform draw."""
    if not decoding.temperature:
        return logits.argmax(-1)
    chances = (logits.float() / decoding.temperature).softmax(-1)
    if decoding.top_p < 1:
        ranked, order = chances.sort(descending=True, stable=True)
        chances = chances.scatter(-1, order, ranked * (ranked.cumsum(-1) - ranked < decoding.top_p))
    sums = chances.cumsum(-1)
    return torch.searchsorted(sums, (1 - draws[:, None]) * sums[:, -1:])[:, 0]


@torch.inference_mode()
def generate(
    model: Any, prompts: Sequence[list[int]], k: int, decoding: Decoding, stops: list[int], seed: Sequence[int]
) -> list[list[Sample]]:
    """A sample depends on the seed, its prompt and its number, and not on what shares its batch."""
    device, steps = model.device, decoding.max_new_tokens
    lengths = torch.tensor([len(prompt) for prompt in prompts], device=device)
    width = int(lengths.max())
    uniform = [np.random.default_rng([*seed, *prompt]).random((k, steps), np.float32) for prompt in prompts]
    draws = torch.from_numpy(np.concatenate(uniform)).to(device)
    tokens = torch.zeros(len(prompts) * k, steps, dtype=torch.long, device=device)
    sizes = torch.full((len(prompts) * k,), steps, device=device)
    cache, stop_ids = SharedCache(lengths, k, steps), torch.tensor(stops, device=device)
    with sharing(model):
        padded = torch.tensor([prompt + [0] * (width - len(prompt)) for prompt in prompts], device=device)
        with logits_only_at(model, torch.arange(len(prompts), device=device) * width + lengths - 1):
            logits = model(padded, use_cache=False, shared_cache=cache).logits[0].repeat_interleave(k, 0)
        for step in range(steps):
            chosen = tokens[cache.live, step] = choose(logits, draws[cache.live, step], decoding)
            stopped = torch.isin(chosen, stop_ids)
            sizes[cache.live[stopped]] = step
            cache.live, cache.step = cache.live[~stopped], step
            if not len(cache.live) or step == steps - 1:
                break
            positions = (lengths[cache.live // k] + step)[:, None]
            output = model(chosen[~stopped, None], position_ids=positions, use_cache=False, shared_cache=cache)
            logits = output.logits[:, 0]
    samples = [Sample(ids[:size], size < steps) for ids, size in zip(tokens.tolist(), sizes.tolist(), strict=True)]
    return [samples[start : start + k] for start in range(0, len(samples), k)]
