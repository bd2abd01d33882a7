"""Settings for turning documents into a mix of tokens."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from .fields import Count, Domain, OptionalModel, Positive, Section

Weights = dict[Domain, Annotated[float, Field(ge=0)]]


class Tokenizer(Section):
    name: OptionalModel = None
    """A Hugging Face tokenizer's name, folder or `tokenizer.json`. Without one, a tokenizer is trained."""
    vocabulary: Annotated[Count, Field(ge=256)] = 128_000
    """Ordinary tokens to learn. A small corpus may yield fewer."""
    special_tokens: Annotated[Count, Field(ge=16)] = 256
    """Special tokens, most of them reserved, which follow the ordinary ones."""
    sample_bytes: Count = 1_000_000_000
    """Train on about this much text, drawn evenly from the corpus."""


class Mix(Section):
    weights: Weights = Field(default_factory=dict)
    """Each domain's share of the tokens. Empty means the corpus's own shares."""
    annealing: Weights = Field(default_factory=dict)
    """The shares during annealing. Empty means the same as `weights`."""
    max_epochs: Positive = 4
    """How often a domain may be gone through."""
    validation: Annotated[float, Field(ge=0, le=0.5)] = 0.01
    """The share of documents that is held out."""

    @model_validator(mode="after")
    def check_weights(self) -> Self:
        if any(weights and not sum(weights.values()) for weights in (self.weights, self.annealing)):
            raise ValueError("at least one weight must be above 0")
        return self
