"""Settings for pretraining."""

from itertools import pairwise
from typing import Annotated, Any, Self

from pydantic import Field, TypeAdapter, ValidationError, model_validator

from .fields import Count, CountOrZero, OptionalModel, Positive, Section, Share
from .shape import Shape, dimensions_for, rate_for

Length = Annotated[Count, Field(ge=2)]
Size = Annotated[Count, Field(ge=2_000, le=10**13)]


class Optimizer(Section):
    peak_rate: Positive = 1e-3
    """Unless it is given, `size` or `start` sets one that suits the model."""
    warmup_steps: CountOrZero | None = None
    """By default a twentieth of the initial stage, from 100 to 8,000, and never over a quarter of it."""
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
    tokens: CountOrZero = 100_000_000
    """With `start` it may be 0, which leaves this stage out."""
    ramp: Annotated[tuple[Ramp, ...], Field(min_length=1)] = (Ramp(),)
    """The batch and the sequence length, as they grow."""

    @model_validator(mode="after")
    def check_ramp(self) -> Self:
        starts = [step.after for step in self.ramp]
        if starts[0] or any(a >= b for a, b in pairwise(starts)):
            raise ValueError("the ramp must start with after: 0, and rise from there")
        return self


class Gate(Section):
    loss_tolerance: Annotated[float, Field(ge=0)] = 0.01
    """How far the validation loss may stay above the initial stage's, as a share of it."""
    needle_accuracy: Share = 0.95
    """The share of needles that must be found at the present length."""
    needles: Count = 20
    checks: Count = 4
    """How often in a length's budget the gate is tried. The first pass ends that length."""
    required: bool = False
    """Stop at a gate that has not passed within its budget. By default it is reported, and training goes on."""


class LongContext(Section):
    tokens: Count = 5_000_000
    """The budget, shared evenly among the lengths."""
    lengths: Annotated[tuple[Length, ...], Field(min_length=1)] = (2048, 4096)
    """The sequence length of each step."""
    rope_factor: Annotated[float, Field(ge=1)] = 8
    """How much RoPE's slowest frequencies are stretched."""
    rope_low: Positive = 1
    rope_high: Positive = 4
    gate: Gate | None = Gate()

    @model_validator(mode="after")
    def check_rope(self) -> Self:
        if self.rope_low >= self.rope_high:
            raise ValueError(f"rope_low ({self.rope_low:g}) must be below rope_high ({self.rope_high:g})")
        return self


class Annealing(Section):
    tokens: Count = 2_000_000
    checkpoints: Count = 8
    """How many evenly spaced checkpoints are averaged into the final model."""


class Validation(Section):
    tokens: CountOrZero = 262_144
    """Held-out tokens of each group that the loss is measured on, at most."""
    every: Count | None = None
    """Steps between measurements. By default up to 20 in a stage, if they cost under a thirtieth of it."""


def as_written(section: Any) -> dict[str, Any]:
    return section.model_dump(exclude_unset=True) if isinstance(section, Section) else {**section}


class Pretrain(Section):
    size: Size | None = None
    """Parameters outside the embeddings, such as `100M`. It sets the dimensions in `model`, and the peak rate."""
    start: OptionalModel = None
    """A Llama's folder or name on the hub, to go on from. It takes the place of `size` and `model`."""
    model: Shape = Shape()
    optimizer: Optimizer = Optimizer()
    initial: Initial = Initial()
    long_context: LongContext | None = LongContext()
    annealing: Annealing | None = Annealing()
    validation: Validation = Validation()

    @model_validator(mode="before")
    @classmethod
    def derive_from_size(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        # `null` takes back what an extended recipe has said.
        given = {key: value for key, value in given.items() if value is not None or key not in ("model", "optimizer")}
        try:
            size = TypeAdapter(Size).validate_python(given["size"])
            model, optimizer = (as_written(given.get(key, {})) for key in ("model", "optimizer"))
        except (KeyError, TypeError, ValidationError):
            return given
        dimensions = dimensions_for(size)
        if clashes := [f"model.{key}" for key, own in dimensions.items() if model.get(key, own) != own]:
            raise ValueError(f"size sets {', '.join(clashes)}, so give only one, or set pretrain.model to null")
        if given.get("start"):
            raise ValueError("give only one of size and start")
        return given | {"model": model | dimensions, "optimizer": {"peak_rate": rate_for(size)} | optimizer}

    @model_validator(mode="after")
    def check_stages(self) -> Self:
        if not self.initial.tokens and not (self.start and (self.long_context or self.annealing)):
            raise ValueError("initial.tokens can be 0 only with a start, and a later stage")
        if self.long_context:
            lengths = [self.initial.ramp[-1].length, *self.long_context.lengths]
            if any(a >= b for a, b in pairwise(lengths)):
                raise ValueError(f"long_context.lengths must rise from the initial stage's length, {lengths[0]}")
        return self
