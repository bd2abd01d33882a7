"""Settings for pretraining."""

from itertools import pairwise
from typing import Annotated, Self

from pydantic import Field, model_validator

from .fields import Count, CountOrZero, Positive, Section, Share

Length = Annotated[Count, Field(ge=2)]


class Shape(Section):
    layers: Count = 8
    width: Count = 512
    ffn: Count = 1792
    """The width of the feed-forward layers."""
    heads: Count = 8
    kv_heads: Count = 2
    """Key and value heads, each shared by a group of query heads."""
    rope_theta: Positive = 500_000
    tie_embeddings: bool = False
    """Use one matrix for input and output embeddings, as the smallest Llamas do."""

    @model_validator(mode="after")
    def check_heads(self) -> Self:
        if self.width % (2 * self.heads):
            raise ValueError(f"width ({self.width}) must be an even multiple of heads ({self.heads})")
        if self.heads % self.kv_heads:
            raise ValueError(f"heads ({self.heads}) must be a multiple of kv_heads ({self.kv_heads})")
        return self

    def parameters(self, vocabulary: int) -> int:
        attention = 2 * self.width * (self.width + self.width // self.heads * self.kv_heads)
        layer = attention + 3 * self.width * self.ffn + 2 * self.width
        return self.layers * layer + self.width + vocabulary * self.width * (1 if self.tie_embeddings else 2)


class Optimizer(Section):
    peak_rate: Positive = 1e-3
    warmup_steps: CountOrZero | None = None
    """By default a twentieth of the initial stage, and at most 8,000."""
    decay_steps: Count | None = None
    """The step at which the cosine ends. By default the initial stage's last."""
    final_rate: Share = 0.1
    """Where the cosine ends, as a share of the peak."""
    weight_decay: Share = 0.1
    max_gradient_norm: Positive = 1.0


class Ramp(Section):
    after: CountOrZero = 0
    """The number of tokens after which this batch applies."""
    batch_tokens: Count = 65_536
    """Tokens in a batch, rounded to whole sequences."""
    length: Length = 1024
    """Tokens in a sequence."""


class Initial(Section):
    tokens: Count = 100_000_000
    ramp: Annotated[tuple[Ramp, ...], Field(min_length=1)] = (Ramp(),)
    """The batch and the sequence length, as they grow."""

    @model_validator(mode="after")
    def check_ramp(self) -> Self:
        starts = [step.after for step in self.ramp]
        if starts[0] or any(a >= b for a, b in pairwise(starts)):
            raise ValueError("the ramp must start with after: 0, and rise from there")
        return self


class LongContext(Section):
    tokens: Count = 5_000_000
    """Tokens in all, shared evenly among the lengths."""
    lengths: Annotated[tuple[Length, ...], Field(min_length=1)] = (2048, 4096)
    """The sequence length of each step."""
    rope_factor: Annotated[float, Field(ge=1)] = 8
    """How much RoPE's slowest frequencies are stretched."""
    rope_low: Positive = 1
    rope_high: Positive = 4


class Annealing(Section):
    tokens: Count = 2_000_000
    checkpoints: Count = 8
    """How many evenly spaced checkpoints are averaged into the final model."""


class Pretrain(Section):
    model: Shape = Shape()
    optimizer: Optimizer = Optimizer()
    initial: Initial = Initial()
    long_context: LongContext | None = LongContext()
    annealing: Annealing | None = Annealing()

    @model_validator(mode="after")
    def check_lengths(self) -> Self:
        if self.long_context:
            lengths = [self.initial.ramp[-1].length, *self.long_context.lengths]
            if any(a >= b for a, b in pairwise(lengths)):
                raise ValueError(f"long_context.lengths must rise from the initial stage's length, {lengths[0]}")
        return self
