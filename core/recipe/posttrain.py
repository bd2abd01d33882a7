"""Settings for the rounds of post-training."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from .dialogs import Curation, Synthetic
from .evaluation import Judge
from .fields import Count, CountOrZero, Files, OptionalFunction, OptionalModel, Section, read_list
from .training import Decoding, Dpo, Ranking, Sampling, Training

Labeller = Literal["files", "rule", "judge", "people"]
Stage = Literal["reward", "sampling", "sft", "dpo"]
SPAN = re.compile(r"(\d+)(-(\d*))?")


class Preferences(Decoding):
    files: Files = ()
    """Labelled pairs, dealt out to the rounds."""
    validation: Files = ()
    """Labelled pairs for measuring the reward model. By default, those whose prompts are held out."""
    per_round: Count | None = None
    """Pairs in a round. By default a sixth of the files' pairs, or 1,000 prompts for the rule or the judge."""
    sources: dict[Labeller, Count] = Field(default_factory=dict)
    """To mix labellers or to ask people, such as `{files: 500, people: 50}`. By default the files, rule or judge."""
    k: Count = 1
    """Answers from each of the two models. The rule pairs the best with the worst."""


class Evaluation(Decoding):
    temperature: Annotated[float, Field(ge=0)] = 0.0
    """0 always takes the likeliest token."""
    prompts: Count = 200
    """Prompts held out for validation, and as many for the final test. Each takes at most a fifth of all."""


class Export(Section):
    fp8_format: Literal["compressed-tensors", "fbgemm"] = "compressed-tensors"
    """`fbgemm` also caps activations' scales, as the paper does, but loads only on an H100 or later."""
    prompts: Count = 200
    """The most prompts on which `--fp8` compares reward scores."""


class RoundSettings(Section):
    dialogs: Files = ()
    """Seed dialogs, for round 0 and every later SFT. By default, the best answers in the preference files."""
    curated: Files = ()
    """More dialogs for SFT, which the control does not get."""
    safety: Files = ()
    """Likewise."""
    synthetic: tuple[Synthetic, ...] = ()
    """[Sources of dialogs](sft-data.md#synthetic-dialogs) that a model writes."""
    mix: dict[str, Annotated[float, Field(ge=0)]] = Field(default_factory=dict)
    """SFT's shares of `seed`, `sampled`, `synthetic`, `curated` and `safety` dialogs. By default each stands once."""
    prompts: Files = ()
    """Prompts to sample and evaluate on. By default, those of the preference files."""
    skip: Annotated[tuple[Stage, ...], BeforeValidator(read_list)] = ()
    """Stages to leave out, of `reward`, `sampling`, `sft` and `dpo`."""
    reward_model: OptionalModel = None
    """A reward model to use, in place of training one."""
    reward_from: Literal["base", "previous"] = "base"
    """`previous` goes on from the last round's reward model."""
    sft_from: Literal["base", "best"] = "base"
    """`best` goes on from the best model so far."""
    preferences: Preferences = Preferences()
    reward: Ranking = Ranking()
    sampling: Sampling = Sampling()
    curation: Curation | None = None
    sft: Training = Training()
    dpo: Dpo = Dpo()

    @property
    def trains_reward(self) -> bool:
        return not ("reward" in self.skip or self.reward_model)

    @property
    def wants_preferences(self) -> bool:
        return self.trains_reward or "dpo" not in self.skip


def read_spans(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    spans = {str(span).replace(" ", ""): own for span, own in value.items()}
    for span in spans:
        if not (found := SPAN.fullmatch(span)) or (found[3] and int(found[3]) < int(found[1])):
            raise ValueError(f'"{span}" should be a round, such as 3, or rounds, such as 3-5 or 3-')
    return spans


def covers(span: str, number: int) -> bool:
    first, dash, last = span.partition("-")
    return int(first) <= number <= int(last or number) if dash else int(first) == number


class Posttrain(RoundSettings):
    model: OptionalModel = None
    """The base model's folder or name on the hub, in a recipe that does not pretrain one."""
    rounds: CountOrZero = 6
    by_round: Annotated[dict[str, RoundSettings], BeforeValidator(read_spans)] = Field(default_factory=dict)
    """Changes to the settings above for some rounds, such as `{3: {skip: dpo}, 4-: {prompts: more.jsonl}}`."""
    rule: OptionalFunction = None
    """A [verifier](verifiers.md), or `file.py:name` of a function from a prompt's row and a response to a score."""
    judge: Judge = Judge()
    skip_bad_rows: bool = False
    """Count rows that cannot be read, and go on. By default the first is an error."""
    limit: Count | None = None
    """A trial on the first rows of each kind of data."""
    control: bool = False
    """Also train on the seed dialogs alone, for as many steps as the final model, and test that."""
    evaluation: Evaluation = Evaluation()

    def in_round(self, number: int) -> Self:
        """Where spans overlap, the later one wins."""
        settings = self.model_copy(update={"by_round": {}})
        for span, changes in self.by_round.items():
            if covers(span, number):
                settings = settings.changed_by(changes)
        return settings

    @property
    def labellers(self) -> dict[Labeller, int | None]:
        """Who labels, and how many pairs."""
        own = self.preferences
        usual: Labeller = "files" if own.files else "judge" if self.judge.model and not self.rule else "rule"
        return dict(own.sources) or {usual: own.per_round}

    @model_validator(mode="after")
    def check_mix(self) -> Self:
        used = {"seed", "sampled", *(own.name for own in self.synthetic)}
        used |= {name for name in ("curated", "safety") if getattr(self, name)}
        if self.mix and (missing := used - set(self.mix)):
            raise ValueError(f"mix needs a weight for {', '.join(sorted(missing))}, if only 0")
        return self

    @model_validator(mode="after")
    def check_rounds(self) -> Self:
        """Settings that are each right may not go together. They change only where a span begins or has ended."""
        for edge in {int(number) for span in self.by_round for number in re.findall(r"\d+", span)}:
            for number in (edge, edge + 1):
                self.in_round(number)
        return self

    def needs(self) -> list[str]:
        """What is still to be given. A lack that only some rounds have names the first of them."""
        if not (self.prompts or self.preferences.files):
            return ["posttrain.preferences.files: labelled pairs, or else posttrain.prompts and .rule"]
        lacks: dict[str, str] = {}
        scored = False
        for number in range(self.rounds + 1):
            own = self.in_round(number)
            scored |= bool(own.reward_model or (number and own.trains_reward))
            seeded = bool(own.dialogs or self.preferences.files)
            for lack in own.lacks(number, seeded, scored):
                lacks.setdefault(lack, f", in round {number}" if self.by_round else "")
        return [lack + when for lack, when in lacks.items()]

    def lacks(self, number: int, seeded: bool, scored: bool) -> Iterator[str]:
        """`seeded` says whether the round has seed dialogs, and `scored` whether it has a reward model."""
        if not seeded and ("sft" not in self.skip or self.control):
            yield "posttrain.dialogs: the seed dialogs"
        if not self.rule and any(source.gate for source in self.synthetic):
            yield "posttrain.rule: a verifier for the gate of a synthetic source"
        if not number:
            return
        given = {"files": self.preferences.files, "rule": self.rule, "judge": self.judge.model, "people": True}
        for labeller in self.labellers if self.wants_preferences else ():
            if not given[labeller]:
                setting = {"files": "preferences.files", "rule": "rule", "judge": "judge.model"}[labeller]
                yield f"posttrain.{setting}, or other preferences.sources: something must label the pairs"
        if not (scored or self.rule or self.judge.model):
            yield "posttrain.reward_model, .rule or .judge: with no reward stage, nothing says which model is best"
        elif not (scored or self.sampling.gate or "sampling" in self.skip):
            yield "posttrain.reward_model or .sampling.gate: with no reward stage, nothing picks among the samples"
