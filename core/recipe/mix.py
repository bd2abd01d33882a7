"""Settings for turning documents into a mix of tokens."""

import re
from itertools import pairwise
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from .fields import Count, Domain, OptionalModel, Positive, Section, Share, read_list

Facet = Literal["source", "domain", "language", "topic", "quality"]
FACETS = get_args(Facet)
UNSCORED, ALL = "unscored", "*"


def conditions(group: str) -> dict[str, list[str]]:
    """`math language=de|fr` as the patterns that each facet may match. A bare first word is a domain."""
    bare, *rest = re.split(rf"(?:^|[\s,]+)({'|'.join(FACETS)})\s*=", group.strip())
    pairs = [*([("domain", bare)] if bare not in ("", ALL) else []), *zip(rest[::2], rest[1::2], strict=True)]
    found = {facet: [value.strip() for value in values.split("|")] for facet, values in pairs}
    if not group.strip() or len(found) < len(pairs) or not {*found.get("domain", ())} <= {*get_args(Domain), ALL}:
        raise ValueError(
            f"a group should be {', '.join(map(repr, get_args(Domain)))} or {ALL!r}, or conditions such as "
            f'"math language=de|fr", at most one each on {", ".join(FACETS)}'
        )
    return found


def check_group(group: str) -> str:
    conditions(group)
    return group


def check_weights(weights: dict[str, float]) -> dict[str, float]:
    if weights and not sum(weights.values()):
        raise ValueError("at least one weight must be above 0")
    return weights


def read_caps(value: Any) -> Any:
    return {str(topic): cap for topic, cap in value.items()} if isinstance(value, dict) else {ALL: value}


Group = Annotated[str, AfterValidator(check_group)]
Weights = Annotated[dict[Group, Annotated[float, Field(ge=0)]], AfterValidator(check_weights)]


class Tokenizer(Section):
    name: OptionalModel = None
    """A Hugging Face tokenizer's name, folder or `tokenizer.json`. Without one, a tokenizer is trained."""
    vocabulary: Annotated[Count, Field(ge=256)] = 128_000
    """Ordinary tokens to learn. A small corpus may yield fewer."""
    special_tokens: Annotated[Count, Field(ge=16)] = 256
    """Special tokens, most of them reserved, which follow the ordinary ones."""
    sample_bytes: Count = 1_000_000_000
    """Train on about this much text, drawn evenly from the corpus."""


class Change(Section):
    after: Count = 1
    """The number of tokens of the initial stage after which these weights apply."""
    weights: Weights = Field(default_factory=dict)


class Mix(Section):
    weights: Weights = Field(default_factory=dict)
    """Each group's share of the tokens. A group is a domain, or conditions such as `math quality=high`, and a
    document is in the first that it meets. Empty means the corpus's own shares."""
    changes: tuple[Change, ...] = ()
    """Other weights for later in the initial stage."""
    long_context: Weights = Field(default_factory=dict)
    """The shares during the long-context stage. Empty means those before it."""
    annealing: Weights = Field(default_factory=dict)
    """The shares during annealing. Empty means those before it."""
    by: Annotated[tuple[Facet, ...], BeforeValidator(read_list), Field(min_length=1)] = ("domain",)
    """How to group the documents that no weight names."""
    bands: dict[str, Share] = Field(default_factory=lambda: {"low": 0.0, "medium": 0.4, "high": 0.8})
    """The rank within its language, by quality score, at which each band of documents begins."""
    topic_caps: Annotated[dict[str, Share], BeforeValidator(read_caps)] = Field(default_factory=dict)
    """The largest share of the tokens that a topic may have: one number for all, or one for each topic."""
    max_epochs: Positive = 4
    """How often a document may be trained on, over all phases."""
    budget: Count | None = None
    """The tokens that the mix must be able to give, in a recipe with no `pretrain` to say so."""
    validation: Annotated[float, Field(ge=0, le=0.5)] = 0.01
    """The share of each group's documents that is held out."""

    @model_validator(mode="after")
    def check_parts(self) -> Self:
        starts, names = sorted(self.bands.values()), [*self.bands, UNSCORED]
        if starts[:1] != [0] or len(set(starts)) < len(starts) or UNSCORED in self.bands:
            raise ValueError(f"bands must begin at different ranks, the first at 0, and none be called {UNSCORED}")
        if any(one.after >= other.after for one, other in pairwise(self.changes)):
            raise ValueError("changes must be in the order in which they happen")
        for group in (group for weights in self.phases().values() for group in weights):
            if not {*conditions(group).get("quality", ())} <= {*names, ALL}:
                raise ValueError(f'"{group}" names a band of quality that is none of {", ".join(names)}')
        return self

    def phases(self) -> dict[str, dict[str, float]]:
        """The weights of each phase of training, in order."""
        found = {"initial": self.weights} | {f"after_{change.after}": change.weights for change in self.changes}
        for name in ("long_context", "annealing"):
            found[name] = getattr(self, name) or [*found.values()][-1]
        return found
