"""Settings for evaluation, verifiers and judges."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from .classifiers import Served
from .endpoint import Endpoint
from .fields import Count, CountOrZero, OptionalFile, Section
from .training import Decoding

Kind = Literal["choice", "cloze", "perplexity", "math", "instructions", "code", "tools", "refusal", "prompts"]
SAMPLING_TEMPERATURE = 0.8


def read_numbers(value: Any) -> Any:
    if isinstance(value, str):
        return value.split(",")
    return [value] if isinstance(value, int) else value


class Sandbox(Section):
    seconds: Annotated[Count, Field(le=3600)] = 10
    """Processor time for a program and its tests. The clock may run for twice as long."""
    memory_megabytes: Annotated[Count, Field(ge=64, le=1 << 20)] = 1024
    output_megabytes: Annotated[Count, Field(le=1 << 14)] = 16
    """For what it prints, and again for all the files that it writes."""


class Judge(Section):
    model: Annotated[str | None, Served()] = None
    """The chat model: a folder or a name on the hub, or with `server`, the name that the server knows it by."""
    server: Endpoint = Endpoint()
    rubric: Annotated[str, Served()] = "helpfulness"
    """`helpfulness`, `safety`, or a text file that says what makes an answer good."""
    scale: tuple[int, int] = (1, 5)
    """The lowest and the highest mark."""
    explain: bool = False
    """Have the model give its reasons before its verdict."""
    max_new_tokens: Count = 256
    temperature: Annotated[float, Field(ge=0)] = 0.0

    @model_validator(mode="after")
    def check_scale(self) -> Self:
        if not 0 < self.scale[1] - self.scale[0] <= 100:
            raise ValueError("scale must go from the lowest mark to the highest, in at most 100 steps")
        return self


class Needle(Section):
    lengths: Annotated[tuple[Count, ...], BeforeValidator(read_numbers)] = ()
    """Tokens in a case. By default a quarter, a half and all of the model's context."""
    cases: Count = 10
    """At each length, with depths from the start to the end."""
    haystack: OptionalFile = None
    """A text file to hide the needle in. By default, made-up sentences."""


class Eval(Section):
    kind: Kind | None = None
    """What the task files are. By default their columns tell."""
    shots: Annotated[CountOrZero, Field(le=1000)] | None = None
    """Solved examples before each question. By default none, but a base model gets 5 for maths and 3 for MBPP."""
    examples: OptionalFile = None
    """The file that they come from. By default the task's other rows."""
    chat: bool | None = None
    """Whether written answers are asked for through the chat template. By default, if the model has one."""
    k: Annotated[Count, Field(le=10_000)] = 1
    """Answers to each question, for pass@k."""
    temperature: Annotated[float, Field(ge=0)] | None = None
    """By default 0, or 0.8 if `k` is above 1. This and the next three replace those of `posttrain.evaluation`."""
    top_p: Annotated[float, Field(gt=0, le=1)] | None = None
    max_new_tokens: Count | None = None
    system: str | None = None
    window: Annotated[Count, Field(ge=2)] = 2048
    """Tokens read at once for perplexity, if the model's context allows."""
    needle: Needle = Needle()
    sandbox: Sandbox = Sandbox()
    judge: Judge = Judge()

    def decoding(self, usual: Decoding | None = None) -> Decoding:
        """These settings where they are given, and else the `usual` ones."""
        values = (usual or Decoding(temperature=0)).model_dump(include=set(Decoding.model_fields))
        if self.k > 1:
            values["temperature"] = values["temperature"] or SAMPLING_TEMPERATURE
        return Decoding(**values | self.model_dump(include=set(values), exclude_none=True))
