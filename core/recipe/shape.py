"""A Llama's dimensions, what they cost, and those that suit a number of parameters."""

import math
from typing import Self

from pydantic import model_validator

from .fields import Count, Positive, Section

# With a feed-forward layer 3.5 times as wide as the model, and four query heads to a key head.
SQUARES_IN_A_LAYER = 13
HEAD_WIDTHS = {3072: 128, 512: 64, 192: 32, 56: 16, 0: 8}
"""By the least width of a model that has them."""


class Shape(Section):
    layers: Count = 8
    width: Count = 512
    ffn: Count = 1792
    """The width of the feed-forward layers."""
    heads: Count = 8
    kv_heads: Count = 2
    """Key and value heads, each shared by a group of query heads."""
    head_width: Count | None = None
    """By default `width` / `heads`."""
    rope_theta: Positive = 500_000
    tie_embeddings: bool = False
    """Use one matrix for input and output embeddings, as the smallest Llamas do."""

    @model_validator(mode="after")
    def check_heads(self) -> Self:
        if self.width % (self.heads if self.head_width else 2 * self.heads):
            raise ValueError(f"width ({self.width}) must be an even multiple of heads ({self.heads})")
        if self.channels % 2:
            raise ValueError(f"head_width ({self.head_width}) must be even")
        if self.heads % self.kv_heads:
            raise ValueError(f"heads ({self.heads}) must be a multiple of kv_heads ({self.kv_heads})")
        return self

    @property
    def channels(self) -> int:
        """Of one head."""
        return self.head_width or self.width // self.heads

    @property
    def layer_matrices(self) -> int:
        """The values in one layer's matrices."""
        return self.width * (2 * self.channels * (self.heads + self.kv_heads) + 3 * self.ffn)

    def parameters(self, vocabulary: int) -> int:
        """With a vocabulary of 0, those outside the embeddings."""
        embeddings = vocabulary * self.width * (1 if self.tie_embeddings else 2)
        return self.layers * (self.layer_matrices + 2 * self.width) + self.width + embeddings

    def flops_per_token(self, vocabulary: int, length: float) -> float:
        """Forward and backward, in documents of this length. A token attends to half of one, on average."""
        attention = self.layers * self.heads * self.channels * (length + 1)
        return 6.0 * (self.layers * self.layer_matrices + vocabulary * self.width + attention)


def nearest_multiple(value: float, unit: int) -> int:
    return unit * max(1, round(value / unit))


def dimensions_for(size: int) -> dict[str, int]:
    """Llama 3's proportions, with about `size` parameters outside the embeddings. Small models are kept deeper."""
    layers = max(1, round(max(size ** (1 / 3) / 60, size**0.22 / 6)))
    width = math.sqrt(size / layers / SQUARES_IN_A_LAYER)
    channels = next(own for least, own in HEAD_WIDTHS.items() if width >= least)
    heads = nearest_multiple(width / channels, 8 if width >= 1792 else 4 if width >= 640 else 2 if width >= 56 else 1)
    kv_heads = 8 if width >= 1792 else heads // math.gcd(heads, 4 if heads >= 8 else 2)
    # The feed-forward layers take up what the rounding has left.
    ffn = (size / layers / (heads * channels) - 2 * channels * (heads + kv_heads)) / 3
    unit = 256 if width >= 1792 else channels // 2
    found = {"layers": layers, "width": heads * channels, "heads": heads, "kv_heads": kv_heads}
    return found | {"ffn": nearest_multiple(ffn, unit)}


def rate_for(size: int) -> float:
    """The power law through Llama 3's three peak rates, up to what a tiny model bears."""
    return float(f"{min(5e-3, 3e-4 * (size / 7e9) ** -0.32):.2g}")
