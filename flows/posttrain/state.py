"""What the rounds have made so far."""

from dataclasses import dataclass, field

from ...core.artifacts import Artifact, Source
from ...core.recipe.posttrain import Posttrain
from .data import Data, RoundData


@dataclass(frozen=True)
class Trained:
    artifact: Artifact
    history: tuple[Artifact, ...] = ()
    """The trainings that lead from the base to it. Of variants, the first stands for all."""

    @property
    def model(self) -> Source:
        return self.artifact.model


@dataclass(frozen=True)
class Round:
    number: int
    policy: Trained
    evaluation: Artifact
    before_dpo: Artifact
    stages: dict[str, Artifact]
    """Of `preferences`, `reward`, `samples`, `picks`, `sft`, `dpo` and `comparison`, those that it ran."""
    written: dict[str, list[Artifact]]
    """The dialogs that models wrote in it, by their name in the mix."""
    reward: Source | None = None
    """The reward model that it used."""
    rival: Artifact | None = None
    """The evaluation of the best model before it."""


@dataclass
class PostTraining:
    config: Posttrain
    data: Data
    base: Source
    seed: int
    rounds: list[Round] = field(default_factory=list)
    ranking: list[Round] = field(default_factory=list)
    """The two best rounds so far."""
    test: Artifact | None = None
    control: Artifact | None = None
    control_test: Artifact | None = None

    @property
    def number(self) -> int:
        """Of the round in hand, or once all are done, of the last."""
        return min(len(self.rounds), self.config.rounds)

    @property
    def settings(self) -> Posttrain:
        return self.config.in_round(self.number)

    @property
    def files(self) -> RoundData:
        return self.data.rounds[self.number]

    @property
    def best(self) -> Round:
        return self.ranking[0]

    @property
    def checked(self) -> bool:
        """Whether anything but a reward model scores the answers."""
        return bool(self.data.rule or self.config.judge.model)

    def all_of(self, stage: str) -> list[Artifact]:
        return [past.stages[stage] for past in self.rounds if stage in past.stages]
