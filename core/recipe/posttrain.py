"""Settings for the rounds of post-training."""

from typing import Annotated

from pydantic import Field

from .fields import Count, CountOrZero, Files, OptionalFunction, OptionalModel, Section
from .training import Decoding, Dpo, Ranking, Sampling, Training


class Preferences(Decoding):
    files: Files = ()
    """Labelled pairs, dealt out to the rounds. Without any, two models answer and the rule chooses."""
    validation: Files = ()
    """Labelled pairs for measuring the reward model. By default, those whose prompts are held out."""
    per_round: Count | None = None
    """Pairs in a round. By default a sixth of the files' pairs, or 1,000 prompts for the rule."""


class Evaluation(Decoding):
    temperature: Annotated[float, Field(ge=0)] = 0.0
    """0 always takes the likeliest token."""
    prompts: Count = 200
    """Prompts held out for validation, and as many for the final test. Each takes at most a fifth of all."""


class Posttrain(Section):
    model: OptionalModel = None
    """The base model's folder or name on the hub, in a recipe that does not pretrain one."""
    rounds: CountOrZero = 6
    dialogs: Files = ()
    """Seed dialogs, for round 0 and every later SFT."""
    prompts: Files = ()
    """Prompts to sample and evaluate on. By default, those of the preference files."""
    rule: OptionalFunction = None
    """`file.py:name` of a function from a prompt's row and a response to a score, of which 1 or more passes."""
    skip_bad_rows: bool = False
    """Count rows that cannot be read, and go on. By default the first is an error."""
    control: bool = False
    """Also train on the seed dialogs alone, for as many steps as the final model, and test that."""
    preferences: Preferences = Preferences()
    reward: Ranking = Ranking()
    sampling: Sampling = Sampling()
    sft: Training = Training()
    dpo: Dpo = Dpo()
    evaluation: Evaluation = Evaluation()
