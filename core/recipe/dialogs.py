"""Settings for making and cleaning SFT's dialogs."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from .classifiers import Names, Served
from .endpoint import Endpoint
from .fields import Count, CountOrZero, Files, OptionalModel, Positive, Section, Share
from .training import Decoding

TOPICS = ("code", "maths", "reasoning", "knowledge", "writing", "advice", "summaries", "translation", "chat", "other")


class Curation(Section):
    max_emoji: CountOrZero | None = 3
    """In one reply, outside code. `null` turns a rule off."""
    max_exclamations: CountOrZero | None = 3
    """Sentences of one reply that end in an exclamation mark."""
    max_apologies: CountOrZero | None = 1
    """Phrases such as "I'm sorry" in one reply."""
    benchmarks: Files = ()
    """Drop dialogs that ask one of these files' prompts."""
    topics: Names = TOPICS
    """The classes among which the judge chooses."""
    max_topic_share: Annotated[Share, Field(gt=0)] = 1
    """The most that one topic keeps, as a share of the dialogs that are otherwise kept. Its best stay."""
    reward_top: Annotated[Share, Field(gt=0)] = 0.25
    """A dialog stays if the reward model puts it in this top share, or the judge gives it its top mark."""
    embeddings: OptionalModel = "sentence-transformers/all-MiniLM-L6-v2"
    """The model for semantic dedup. `null` drops exact copies only."""
    similarity: Annotated[Positive, Field(le=1)] = 0.95
    """A dialog goes if its cosine with a better one of its cluster reaches this."""


class Synthetic(Decoding):
    """docs/sft-data.md explains these settings."""

    kind: Literal["teacher", "code", "documents"] = "teacher"
    name: str = "synthetic"
    files: Files = ()
    model: Annotated[str | None, Served()] = None
    server: Endpoint = Endpoint()
    count: Count | None = None
    attempts: Count = 3
    gate: bool = False
    words: Count = 2400
    chunk_words: Count = 400
    temperature: Annotated[float, Field(ge=0)] = 0.7

    @model_validator(mode="after")
    def check_sources(self) -> Self:
        if not self.files:
            raise ValueError("files must name its prompts or documents")
        if not self.model and (self.server or self.kind == "teacher"):
            raise ValueError("model must name the one that writes")
        return self
