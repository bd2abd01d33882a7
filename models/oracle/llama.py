"""Llama 3's forward pass, for one row of tokens."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy import ndarray as Array


def rms_norm(x: Array, gain: Array, epsilon: float) -> Array:
    """Scale each token's vector to a root mean square of 1, and then each channel by what was learned."""
    return x / np.sqrt(np.mean(x**2, -1, keepdims=True) + epsilon) * gain


def softmax(x: Array) -> Array:
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def silu(x: Array) -> Array:
    """x × sigmoid(x), in a form that cannot overflow."""
    return x * (1 + np.tanh(x / 2)) / 2


def frequencies(rope: Mapping[str, Any], channels: int) -> Array:
    """How far each pair of a head's channels turns from one position to the next, in radians."""
    plain = 1 / rope["rope_theta"] ** (np.arange(0, channels, 2, dtype=np.float32) / channels)
    if rope["rope_type"] == "default":
        return plain
    # For long contexts, pairs that turned many times in the original length are left alone, those that hardly
    # turned are slowed by `factor`, and those between are blended.
    turns = rope["original_max_position_embeddings"] * plain / (2 * np.pi)
    kept = np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [0, 1])
    return kept * plain + (1 - kept) * plain / rope["factor"]


def rotate(x: Array, angles: Array) -> Array:
    """RoPE. A query's product with a key then depends only on their distance. Channel i pairs with i + half."""
    first, second = np.split(x, 2, -1)
    cos, sin = np.cos(angles), np.sin(angles)
    return np.concatenate([first * cos - second * sin, second * cos + first * sin], -1)


def document_mask(positions: Array, earlier: int) -> Array:
    """[query, key]. A token sees itself, and as many tokens back as its position in its own document."""
    places = np.arange(earlier + len(positions))
    distance = places[earlier:, None] - places
    return (distance >= 0) & (distance <= positions[:, None])


@dataclass
class Cache:
    """Each layer's keys and values so far, as [key head, token, channel], so that a new token costs only itself."""

    keys: dict[str, Array] = field(default_factory=dict)
    values: dict[str, Array] = field(default_factory=dict)
    tokens: int = 0
    next_position: int = 0

    def extend(self, layer: str, keys: Array, values: Array) -> tuple[Array, Array]:
        for kept, new in ((self.keys, keys), (self.values, values)):
            kept[layer] = np.concatenate([kept[layer], new], 1) if layer in kept else new
        return self.keys[layer], self.values[layer]


@dataclass
class Llama:
    config: Mapping[str, Any]
    weight: Callable[[str], Array]
    """By its name in a Hugging Face checkpoint. A matrix is [output, input]."""
    watch: Callable[[str, str, Array], None] = lambda *_: None
    """Is told the name, the axes and the result of each step."""

    def __call__(self, ids: Sequence[int], positions: Sequence[int] | None = None, cache: Cache | None = None) -> Array:
        """The logits of the token after each. `positions` go back to 0 wherever a document begins."""
        config, cache = self.config, cache or Cache()
        places = cache.next_position + np.arange(len(ids)) if positions is None else np.array(positions)
        mask = self.step("document mask", "query, key", document_mask(places, cache.tokens))
        # Models are trained with angles in fp32, whose rounding shows after a few hundred tokens.
        angles = np.multiply(places[:, None], frequencies(config["rope_parameters"], config["head_dim"]), dtype="f4")
        self.step("RoPE angles", "token, pair of channels", angles)
        x = self.step("embedding", "token, width", self.weight("model.embed_tokens.weight")[list(ids)])
        for number in range(config["num_hidden_layers"]):
            layer = f"model.layers.{number}"
            x = x + self.attention(self.norm(x, f"{layer}.input_layernorm"), f"{layer}.self_attn", angles, mask, cache)
            x = x + self.swiglu(self.norm(x, f"{layer}.post_attention_layernorm"), f"{layer}.mlp")
            self.step("residual stream", "token, width", x)
        cache.tokens, cache.next_position = cache.tokens + len(ids), int(places[-1]) + 1
        head = "model.embed_tokens" if config["tie_word_embeddings"] else "lm_head"
        return self.step("logits", "token, vocabulary", self.linear(self.norm(x, "model.norm"), head))

    def attention(self, x: Array, layer: str, angles: Array, mask: Array, cache: Cache) -> Array:
        channels = self.config["head_dim"]
        queries, keys, values = (
            self.linear(x, f"{layer}.{name}_proj").reshape(len(x), -1, channels).swapaxes(0, 1) for name in "qkv"
        )
        queries = self.step("queries, rotated", "head, token, channel", rotate(queries, angles))
        keys, values = cache.extend(layer, rotate(keys, angles), values)
        self.step("keys, rotated and cached", "key head, token, channel", keys)
        self.step("values, cached", "key head, token, channel", values)
        # Grouped-query attention: neighbouring query heads share one head of keys and values.
        keys, values = (np.repeat(own, len(queries) // len(own), 0) for own in (keys, values))
        scores = queries @ keys.swapaxes(1, 2) / channels**0.5
        shares = self.step("attention weights", "head, query, key", softmax(np.where(mask, scores, -np.inf)))
        heads = (shares @ values).swapaxes(0, 1).reshape(len(x), -1)
        return self.step("attention output", "token, width", self.linear(heads, f"{layer}.o_proj"))

    def swiglu(self, x: Array, layer: str) -> Array:
        gated = silu(self.linear(x, f"{layer}.gate_proj")) * self.linear(x, f"{layer}.up_proj")
        self.step("SwiGLU", "token, ffn", gated)
        return self.step("feed-forward output", "token, width", self.linear(gated, f"{layer}.down_proj"))

    def norm(self, x: Array, name: str) -> Array:
        return self.step(
            "RMSNorm", "token, width", rms_norm(x, self.weight(f"{name}.weight"), self.config["rms_norm_eps"])
        )

    def linear(self, x: Array, name: str) -> Array:
        return x @ self.weight(f"{name}.weight").T

    def step(self, name: str, axes: str, result: Array) -> Array:
        self.watch(name, axes, result)
        return result
