"""Settings for the small experiments that decide what to train."""

from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from .fields import Count, CountOrZero, Files, OptionalModel, Positive, Section, read_count
from .mix import Weights
from .pretrain import Length, Size

PRESENT = "present"


def read_budgets(value: Any) -> Any:
    return value.split(",") if isinstance(value, str) else [value] if isinstance(value, int | float) else value


def check_budgets(budgets: tuple[float, ...]) -> tuple[float, ...]:
    if len(budgets) == 1 or any(larger < 1.3 * smaller for smaller, larger in pairwise(sorted(budgets))):
        raise ValueError("a sweep needs two budgets or more, each at least 1.3 times the one below")
    return tuple(sorted(budgets))


Flops = Annotated[float, BeforeValidator(read_count), Field(ge=1e3, le=1e40)]
Multiple = Annotated[float, Field(gt=1, le=1e6)]


class Fit(Section):
    method: Literal["auto", "isoflop", "parametric"] = "auto"
    """`auto` fits parabolas if two thirds of the runs lie on IsoFLOP lines, and otherwise Chinchilla's formula."""
    drop_highest: CountOrZero = 0
    """Leave out so many runs, those of the highest loss."""
    tolerance: Annotated[float, Field(gt=0, le=0.5)] = 0.05
    """How far, as a share, the FLOPs of one budget's runs may lie from their middle."""
    resamples: Annotated[CountOrZero, Field(le=100_000)] = 400
    """Draws for the bootstrap intervals."""


class Sweep(Section):
    budgets: Annotated[tuple[Flops, ...], BeforeValidator(read_budgets), AfterValidator(check_budgets)] = ()
    """The FLOPs of each IsoFLOP line. By default, four that double from the least that suits the vocabulary."""
    sizes: Annotated[Count, Field(ge=3, le=50)] = 5
    """The sizes that each budget begins with."""
    extra_sizes: CountOrZero = 4
    """How many more a budget may try, until its lowest loss has runs on both sides."""
    spacing: Annotated[float, Field(ge=1.1, le=10)] = 1.4
    """The least ratio of one size's FLOPs per token to those of the size below."""
    check: Multiple | None = 4
    """Test the prediction by a run of so many times the largest budget."""


class Search(Section):
    candidates: dict[str, Weights] = Field(default_factory=dict)
    """Weights to try, by name. By default the present mix with each group's weight doubled, and halved."""
    target: dict[str, Annotated[float, Field(ge=0)]] = Field(default_factory=dict)
    """How much the validation loss of each of the present mix's groups counts. By default all count the same."""
    tokens: Count | None = None
    """Of each small run. By default 400K, or fewer for a small corpus."""
    size: Size | None = None
    """Of the small models, as in `pretrain.size`. By default one that suits `tokens`."""
    check: Multiple = 4
    """The FLOPs of the larger runs, as a multiple of the small ones'."""
    seeds: Count = 3
    """Larger runs of the best candidate, and as many of the present mix."""

    @model_validator(mode="after")
    def check_names(self) -> Self:
        if PRESENT in self.candidates:
            raise ValueError(f'"{PRESENT}" stands for mix.weights, so give that candidate another name')
        if self.target and not sum(self.target.values()):
            raise ValueError("at least one weight of target must be above 0")
        return self


class Probe(Section):
    share: Annotated[float, Field(gt=0, lt=1)] = 0.3
    """The candidate's share of the annealing tokens."""
    tokens: Count | None = None
    """Trained on before annealing, as the first half of a cosine. By default 400K, or fewer for a small corpus."""
    annealing_tokens: Count | None = None
    """By default as many as `tokens`."""
    size: Size | None = None
    """As in `pretrain.size`. By default one that suits `tokens`."""
    start: OptionalModel = None
    """A half-trained Llama of your own, to anneal in place of the small ones."""
    seeds: Annotated[Count, Field(ge=2)] = 8
    """Runs of the control and of each candidate. With few, only a difference far beyond the noise is found."""

    @model_validator(mode="after")
    def check_start(self) -> Self:
        if self.size and self.start:
            raise ValueError("give only one of size and start")
        return self


class Scaling(Section):
    budget: Flops | None = None
    """The FLOPs to size a run for. By default ten times the largest run's."""
    length: Length | None = None
    """Tokens in a sequence. By default from 64 for the shortest runs to 2,048."""
    batch_tokens: Count | None = None
    """By default the square root of a run's tokens, and in a sweep the same for all runs of a budget."""
    peak_rate: Positive | None = None
    """By default the one that `pretrain.size` gives each size."""
    validation_tokens: Count = 65_536
    """Held-out tokens of each group that a model is measured on, at most."""
    tasks: Files = ()
    """Multiple-choice or cloze benchmarks, or plain texts. A sweep predicts them, and a probe is judged by them."""
    examples: Count | None = None
    """Use only so many of each task."""
    confidence: Annotated[float, Field(ge=0.5, le=0.9999)] = 0.99
    """How sure it must be that a difference is not noise between seeds."""
    fit: Fit = Fit()
    sweep: Sweep = Sweep()
    mix: Search = Search()
    probe: Probe = Probe()
