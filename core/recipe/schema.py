"""A whole recipe."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from ..errors import UserError
from ..schedule import stages
from .classifiers import Classifier
from .cluster import Cluster
from .corpus import Corpus
from .evaluation import Eval
from .fields import Count, CountOrZero, Positive, Section, read_list
from .mix import Mix, Tokenizer
from .parallel import Pretrainer
from .posttrain import Export, Posttrain
from .pretrain import Pretrain
from .scaling import Scaling
from .unattended import Blocks, Follow, Publish, Schedule


class Engine(Pretrainer, Cluster):
    """How the work is done. Of these, only the precision is part of any key."""

    device: Annotated[str, Field(pattern=r"^(auto|cpu|mps|cuda)$")] = "auto"
    """`auto` takes CUDA, then MPS, then the CPU."""
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """`auto` is bf16 on GPUs that have it, and otherwise fp32. Weights are kept in fp32."""
    micro_batch_tokens: Count | None = None
    """Tokens in one forward pass. By default it suits the model and the memory."""
    activation_checkpointing: bool | None = None
    """Recompute activations in training. By default only if the longest example would not fit."""
    cache_gigabytes: Positive | None = None
    """The sampler's keys and values, on each rank. By default, most of what the weights leave."""
    ranks: Count | None = None
    """Processes that train, sample and score. By default one for each GPU."""
    sharding: Literal["auto", "ddp", "fsdp"] = "auto"
    """In post-training `ddp` copies the model to each rank, and `fsdp` splits it. `auto` splits one that would fill
    half a GPU."""
    report_to: Annotated[tuple[Literal["tensorboard", "wandb"], ...], BeforeValidator(read_list)] = ()
    """Where training logs its metrics: `tensorboard`, `wandb` or both."""
    checkpoint_seconds: Annotated[float, Field(ge=0)] = 600
    """The time between checkpoints of a running trainer."""
    settle_seconds: Annotated[float, Field(ge=0)] = 30
    """How long a new file must have stayed unchanged, before a published corpus or `follow.labels` takes it."""


class Recipe(Section):
    seed: Annotated[CountOrZero, Field(lt=2**32)] = 0
    engine: Engine = Engine()
    corpus: Corpus | None = None
    classifier: Classifier = Classifier()
    tokenizer: Tokenizer | None = None
    mix: Mix = Mix()
    pretrain: Pretrain | None = None
    posttrain: Posttrain | None = None
    export: Export = Export()
    eval: Eval = Eval()
    scaling: Scaling = Scaling()
    schedule: Schedule = Schedule()
    publish: Publish | None = None
    follow: Follow = Follow()
    notify: Blocks = ()
    """Prefect's [blocks](schedules.md#notifications) to tell of a failure, such as `slack-webhook/team`."""

    @model_validator(mode="after")
    def check_room(self) -> Self:
        if self.pretrain and self.posttrain:
            context = max(phase.length for phases in stages(self.pretrain).values() for phase in phases)
            for name in ["sampling", "evaluation", *([] if self.posttrain.preferences.files else ["preferences"])]:
                if getattr(self.posttrain, name).within(context).max_new_tokens >= context:
                    raise ValueError(f"posttrain.{name}.max_new_tokens must be below pretraining's length, {context}")
        return self

    def needs(self) -> list[str]:
        """What is still to be given before the whole recipe can run."""
        needs = []
        if not (self.corpus or self.pretrain or self.posttrain):
            needs.append("corpus, pretrain or posttrain: something to do")
        if self.follow.corpus:
            if self.corpus or not self.pretrain:
                needs.append("a pretrain section, and corpus: null, since follow.corpus gives the corpus")
        elif (self.corpus or self.pretrain) and not (self.corpus and self.corpus.inputs):
            needs.append("corpus.inputs: the crawl or the documents")
        if self.follow.labels and not self.posttrain:
            needs.append("posttrain: the model that follow.labels is for")
        checks = self.publish.checks if self.publish and self.corpus else None
        if checks and checks.min_tokens and not (self.tokenizer or self.pretrain):
            needs.append("tokenizer: publish.checks.min_tokens has no tokens to count")
        if post := self.posttrain:
            if not (post.model or self.pretrain):
                needs.append("posttrain.model: the base model, or else a pretrain section")
            if post.model and self.pretrain:
                needs.append("pretrain: null, or posttrain.model: null, since each gives a base model")
            needs += [] if self.follow.labels else post.needs()
        return needs

    def require_all(self) -> None:
        if needs := self.needs():
            raise UserError("\n  ".join(["The recipe still needs", *needs]))

    def as_trial(self, limit: int | None) -> Self:
        if not limit:
            return self
        if not self.corpus:
            raise UserError("--limit is a trial on a corpus's first records, and this recipe has no corpus.")
        return self.model_copy(update={"corpus": self.corpus.model_copy(update={"limit": limit})})
