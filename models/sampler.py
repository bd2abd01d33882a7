"""K responses to each prompt, from one prefill and one copy of the prompt's keys and values."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import GenerationConfig, LogitsProcessorList

from .hardware import Hardware
from .memory import cache_bytes, inference_tokens
from .probe import shares_prefixes
from .sampling.batch import Batch, Request, Room, Sample
from .sampling.choice import choose, sample_keys

# More samples at once are no faster, and only put off the first results.
CPU_SAMPLES, GPU_SAMPLES = 512, 8192
WORTH_PACKING = 1 << 16


def generate(model: Any, request: Request, hardware: Hardware) -> list[list[Sample]]:
    """A sample depends on the seed, its prompt and its number, and not on what shares its batch."""
    found = dict(stream(model, request, hardware))
    return [found[index] for index in range(len(request.prompts))]


def stream(model: Any, request: Request, hardware: Hardware) -> Iterator[tuple[int, list[Sample]]]:
    """Each prompt's number and samples, in the order in which they finish."""
    if not shares_prefixes(model):
        yield from enumerate(generate_unshared(model, prompt, request) for prompt in request.prompts)
    elif request.prompts:
        tokens = inference_tokens(model, hardware)
        samples = min(tokens, CPU_SAMPLES if hardware.device == "cpu" else GPU_SAMPLES)
        with packed_weights(model):
            yield from Batch(model, request, Room(cache_bytes(model, hardware), samples, tokens)).run()


def is_packable(layer: torch.nn.Module) -> bool:
    # A quantized layer has a `forward` of its own.
    if type(layer) is not torch.nn.Linear or "forward" in vars(layer):
        return False
    return layer.weight.dtype == torch.float32 and layer.weight.numel() > WORTH_PACKING


@contextmanager
def packed_weights(model: Any) -> Iterator[None]:
    """A CPU rearranges a matrix for each product, which shows when the batch is small. oneDNN can do it once."""
    suits = model.device.type == "cpu" and torch.backends.mkldnn.is_available() and not torch.is_autocast_enabled("cpu")
    layers = list(filter(is_packable, model.modules())) if suits else []

    def multiply(weight: Tensor, bias: Tensor | None, inputs: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")

    try:
        for layer in layers:
            packed = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach(), CPU_SAMPLES)
            layer.forward = partial(multiply, packed, layer.bias)
        yield
    finally:
        for layer in layers:
            vars(layer).pop("forward", None)


def generate_unshared(model: Any, prompt: list[int], request: Request) -> list[Sample]:
    """The model's own loop and cache, with the same choice of tokens."""
    keys, stops = sample_keys(request.seed, prompt, request.k), request.stops

    def force(ids: Tensor, logits: Tensor) -> Tensor:
        chosen = choose(logits, keys, np.full(len(keys), ids.shape[1] - len(prompt)), request.decoding)
        return torch.full_like(logits, -torch.inf).scatter_(1, torch.as_tensor(chosen)[:, None].to(ids.device), 0)

    ids = torch.tensor([prompt] * request.k, device=model.device)
    usual = model.generation_config
    # The model's own defaults may hold a penalty or a top-k.
    model.generation_config = GenerationConfig(eos_token_id=stops or None, pad_token_id=0)
    try:
        options = {"max_new_tokens": request.decoding.max_new_tokens, "logits_processor": LogitsProcessorList([force])}
        rows = model.generate(ids, attention_mask=torch.ones_like(ids), **options)[:, len(prompt) :].tolist()
    finally:
        model.generation_config = usual
    ends = [next((place for place, token in enumerate(row) if token in stops), None) for row in rows]
    return [Sample(row[:end], end is not None) for row, end in zip(rows, ends, strict=True)]
