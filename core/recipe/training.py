"""Settings for the stages that train a model or sample from it."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field

from .endpoint import Endpoint
from .fields import Count, CountOrZero, Positive, Section, read_list

Strength = Literal["significantly_better", "better", "slightly_better", "marginally_better"]
NEW_TOKENS = 512
OF_THE_STEPS = ("learning_rate", "epochs", "steps", "batch_size", "warmup", "lora", "trl")
OF_THE_HEAD = ("fit_head", "head_depth")


class Lora(Section):
    rank: Count = 16
    """Give `lora` any setting, or `{}`, to train adapters in place of all weights."""
    alpha: Count = 32
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0
    modules: Annotated[tuple[str, ...], BeforeValidator(read_list)] = ()
    """The names of the layers to adapt, such as `q_proj`. By default every linear layer but the head."""


class Trl(Section):
    model_config = ConfigDict(extra="allow")

    weight_decay: Annotated[float, Field(ge=0)] = 0.0
    """[Other options](training.md#trls-options) of TRL's config for the stage may stand beside this one."""


class Training(Section):
    learning_rate: Positive | None = None
    """The peak rate. By default it suits the stage, the model's size and LoRA."""
    epochs: Positive = 1
    steps: Count | None = None
    """Train for this many steps, whatever number of epochs that is."""
    batch_size: Count = 32
    """Dialogs or rankings in a step, over all ranks."""
    warmup: Annotated[float, Field(ge=0, lt=1)] = 0.05
    """The share of the steps over which the rate rises. It then falls linearly to zero."""
    max_length: Count = 4096
    """Examples with more tokens than this, or than the model's context, are dropped and counted."""
    lora: Lora | None = None
    trl: Trl = Trl()
    share: Annotated[float, Field(gt=0, le=1)] = 1
    """Train on this share of the rows, drawn at random."""
    draw: CountOrZero = 0
    """Another number gives another share and order of the rows. Variants count up from it."""
    variants: tuple[Self, ...] = ()
    """Train once for each of these changes to the stage's settings, and average the models."""
    average: Literal["mean", "greedy"] = "mean"
    """`greedy` adds a variant only if it improves the score on held-out rows."""

    def each_variant(self) -> list[Self]:
        plain = self.model_copy(update={"variants": (), "average": "mean"})
        drawn = (plain.model_copy(update={"draw": self.draw + number}) for number in range(len(self.variants)))
        return [own.changed_by(variant) for own, variant in zip(drawn, self.variants, strict=True)] or [plain]


class Pairwise(Training):
    min_strength: Strength = "better"
    """Pairs graded as closer than this are dropped. Ungraded pairs are kept."""


class Ranking(Pairwise):
    fit_head: Literal["first", "only"] | None = None
    """[Fit the head on the frozen model](training.md#fitting-the-head), before the fine-tune or in place of it."""
    head_depth: Annotated[float, Field(gt=0, le=1)] = 0.67
    """With `fit_head`, the share of the layers that are kept under the head."""

    @property
    def idle(self) -> list[str]:
        """The settings that are given, and have no effect with this `fit_head`."""
        names = {None: OF_THE_HEAD, "first": (), "only": OF_THE_STEPS}[self.fit_head]
        return [name for name in names if getattr(self, name) != getattr(Ranking(), name)]


class Dpo(Pairwise):
    beta: Positive = 0.1
    nll_weight: Annotated[float, Field(ge=0)] = 0.2
    """The weight of the chosen response's negative log-likelihood."""
    mask_formatting: bool = True
    """Leave header and end-of-turn tokens out of the preference term."""
    reference_decay: Annotated[float, Field(gt=0, lt=1)] | None = None
    """Let the reference be a moving average of the policy, which keeps this share of itself at each step."""


class Decoding(Section):
    temperature: Annotated[float, Field(ge=0)] = 1.0
    """0 always takes the likeliest token."""
    top_p: Annotated[float, Field(gt=0, le=1)] = 1.0
    max_new_tokens: Count = NEW_TOKENS
    """For a model whose context is no longer than the default, that is half of its context."""
    system: str | None = None
    """A system prompt for prompts that have none. It steers the samples and is not trained on."""

    def steer(self, messages: list[dict[str, Any]]) -> list[dict[str, Any]]:
        if self.system and messages[0]["role"] != "system":
            return [{"role": "system", "content": self.system}, *messages]
        return messages

    def within(self, context: int) -> Self:
        if self.max_new_tokens == NEW_TOKENS >= context:
            return self.model_copy(update={"max_new_tokens": context // 2})
        return self


class Sampling(Decoding):
    k: Count = 10
    """Responses to each prompt."""
    prompts_per_round: Count = 1000
    keep_rounds: Count | None = None
    """How many of the latest rounds' samples SFT learns from. By default all."""
    gate: bool = False
    """Pick only among samples that pass `posttrain.rule`."""
    server: Endpoint = Endpoint()
