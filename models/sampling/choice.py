"""Each sample's next token, drawn with random numbers that are its own."""

from collections.abc import Sequence
from itertools import count

import numpy as np
import torch
from torch import Tensor

from ...core.errors import UserError
from ...core.recipe.training import Decoding

BLOCK = 256


def sample_keys(seed: Sequence[int], prompt: list[int], k: int) -> np.ndarray:
    # NumPy would convert a list's numbers one at a time.
    return np.random.SeedSequence(np.array([*seed, *prompt]).astype(np.uint32)).generate_state(k, np.uint64)


def uniforms(keys: np.ndarray, counters: np.ndarray) -> np.ndarray:
    """SplitMix64, whose n-th output needs none before it. The values are in (0, 1]."""
    mixed = keys + (counters.astype(np.uint64) + 1) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ mixed >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ mixed >> 27) * np.uint64(0x94D049BB133111EB)
    return (((mixed ^ mixed >> 31) >> 40) + 1).astype(np.float32) / np.float32(1 << 24)


def invert(weights: Tensor, draws: Tensor) -> Tensor:
    sums = weights.cumsum(-1)
    return torch.searchsorted(sums, draws * sums[:, -1:]).clamp(max=weights.shape[1] - 1)


def draw(chances: Tensor, draws: Tensor) -> Tensor:
    """A block of the vocabulary, and then a token in it. One running sum over all would be slow, and lose the tail."""
    size = chances.shape[1]
    whole = size - size % BLOCK
    blocks = chances[:, :whole].unflatten(1, (whole // BLOCK, BLOCK)).sum(-1)
    block = invert(torch.cat([blocks, chances[:, whole:].sum(-1, keepdim=True)], 1), draws[:, :1])
    tokens = block * BLOCK + torch.arange(BLOCK, device=chances.device)
    inside, tokens = tokens < size, tokens.clamp(max=size - 1)
    return tokens.gather(1, invert(chances.gather(1, tokens) * inside, draws[:, 1:]))


def choose(logits: Tensor, keys: np.ndarray, steps: np.ndarray, decoding: Decoding) -> np.ndarray:
    """Top-p needs no sort. A token outside the nucleus is struck out with all no likelier, and another drawn."""
    if not decoding.temperature:
        return logits.argmax(-1).cpu().numpy()
    scaled = logits if decoding.temperature == 1 else logits.float() / decoding.temperature
    chances = scaled.softmax(-1, dtype=torch.float32)
    chosen, rows = np.zeros(len(keys), int), np.arange(len(keys))
    for attempt in count():
        draws = uniforms(keys[rows, None], (steps[rows, None] << 24) + 2 * attempt + np.arange(2))
        tokens = draw(chances, torch.from_numpy(draws).to(logits.device))
        own = chances.gather(1, tokens)
        if own.isnan().any():
            raise UserError("The model's logits are not finite, so there is nothing to sample from.")
        chosen[rows] = tokens[:, 0].cpu().numpy()
        if decoding.top_p == 1:
            break
        chances = chances.masked_fill_(chances <= own, 0)
        outside = chances.sum(-1) >= decoding.top_p
        if not len(rows := rows[outside.cpu().numpy()]):
            break
        chances = chances[outside]
    return chosen
