"""Settings for classifying documents, and for making the classifiers."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from .endpoint import Endpoint
from .fields import Count, Files, Location, ModelLocation, Positive, Section, Share

ROLES = ("code", "math", "topic", "quality")
OTHER = "other"
EACH = "{language}"


class Served(Location):
    """A local file or folder if there is one. Any other name is a server's or herder's own, whatever it looks like."""

    def resolve(self, value: str, folder: Path) -> str:
        local = super().resolve(value, folder)
        return local if Path(local).exists() else value


def read_names(value: Any) -> Any:
    names = value.split(",") if isinstance(value, str) else value
    return [str(name).strip() for name in names] if isinstance(names, list | tuple) else names


def read_name(value: Any) -> Any:
    """A class may be called 1 or true."""
    return str(value).lower() if isinstance(value, int) else value


def read_table(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(language).lower(): own for language, own in value.items()}
    return {} if value is None else {OTHER: value}


Name = Annotated[str | None, BeforeValidator(read_name)]
Names = Annotated[tuple[str, ...], BeforeValidator(read_names)]


class Screen(Section):
    model: Annotated[str | None, ModelLocation()] = None
    """A fastText file, or a Hugging Face classifier's name or folder. `{language}` in it stands for each of
    `languages`. Without one, herder's own scores the quality of English prose."""
    label: Name = None
    """The label whose probability is the score. By default the one that the model was trained for, or `high`."""
    threshold: Annotated[dict[str, float], BeforeValidator(read_table)] = Field(default_factory=dict)
    """The lowest score that passes: one number, or one for each language, as in `{en: 0.6, other: 0.4}`."""
    top: Annotated[dict[str, Share], BeforeValidator(read_table)] = Field(default_factory=dict)
    """The share of each language's documents that passes, best first: one number, or one for each language."""


class Scorer(Screen):
    languages: Names = ()
    """The languages to score. Empty means all."""
    max_tokens: Annotated[Count, Field(ge=8)] = 512
    """How much of each document a transformer reads, if its context allows."""
    cascade: Screen | None = None
    """A cheap model that goes first."""

    @model_validator(mode="after")
    def check_parts(self) -> Self:
        if not self.languages and any(EACH in (part.model or "") for part in (self, self.cascade or self)):
            raise ValueError(f"a model with {EACH} in its name needs a list of languages")
        if self.cascade and not (self.cascade.threshold or self.cascade.top):
            raise ValueError("a cascade needs a threshold or a top, or it spares nothing")
        return self


class Decontamination(Section):
    benchmarks: Files = ()
    """Test sets, a row for each example. Documents that hold an example are dropped."""
    training_sets: Files = ()
    """Benchmarks' training sets. Documents that hold an example are kept out of annealing."""
    columns: Names = ()
    """The columns to look for. By default all that hold text."""
    ngram: Annotated[Count, Field(ge=2, le=64)] = 8
    """Words in an n-gram."""
    coverage: Annotated[float, Field(gt=0, le=1)] = 0.5
    """A document holds an example if their shared n-grams cover this share of one of its fields."""
    remove: bool = True
    """False only reports."""


class Classification(Section):
    """The settings of `corpus` that follow the heuristics."""

    code: Scorer | None = None
    math: Scorer | None = None
    topic: Scorer | None = None
    quality: Scorer | None = Scorer()
    decontamination: Decontamination | None = None

    @model_validator(mode="after")
    def check_models(self) -> Self:
        for role in ROLES[:-1]:
            if (own := getattr(self, role)) and not (own.model and (own.cascade or own).model):
                raise ValueError(
                    f"{role}{'.cascade' * bool(own.model)} needs a model. herder ships only one of quality"
                )
        if self.topic and any(part.label for part in (self.topic, self.topic.cascade or self.topic)):
            raise ValueError("topic takes the likeliest of all labels, so it has no label")
        if self.decontamination and not (self.decontamination.benchmarks or self.decontamination.training_sets):
            raise ValueError("decontamination needs benchmarks or training_sets")
        return self


class Labelling(Section):
    model: Annotated[str | None, Served()] = None
    """The chat model: a folder or a name on the hub, or with `server`, the name that the server knows it by."""
    server: Endpoint = Endpoint()
    rubric: Annotated[str, Served()] = "quality"
    """`quality`, `code`, `math`, `topic`, or a text file that says how to grade a document."""
    scale: tuple[int, int] = (0, 5)
    """The lowest and the highest score."""
    classes: Names = ()
    """Ask for one of these classes, and not for a score. The `topic` rubric brings its own."""
    documents: Count = 1000
    """The size of the sample."""
    characters: Count = 4000
    """How much of each document the model reads."""
    explain: bool = False
    """Have the model give its reasons before its verdict."""
    max_new_tokens: Count = 256
    temperature: Annotated[float, Field(ge=0)] = 0.0

    @model_validator(mode="after")
    def check_answers(self) -> Self:
        if self.scale[0] >= self.scale[1]:
            raise ValueError("scale must go from the lowest score to the highest")
        if self.classes and (len({name.casefold() for name in self.classes}) < max(2, len(self.classes))):
            raise ValueError("classes must be two or more different names")
        return self


class Examples(Section):
    text_column: str = "text"
    column: str | None = None
    """The column to learn. By default `score`, or else `label`."""
    task: Literal["auto", "scores", "classes"] = "auto"
    """`auto` takes numbers as scores, unless their column is called `label`."""
    positive: Name = None
    """The class whose probability is the score. By default one called high, yes, true, positive or 1."""
    documents: Count = 50_000
    """At most this many are drawn from a reference corpus, and as many from the crawl."""


class FastText(Section):
    dimensions: Count = 16
    epochs: Count = 3
    learning_rate: Positive = 0.1
    word_ngrams: Annotated[Count, Field(le=5)] = 1
    """Above 1, runs of so many words are features too, which takes tens of thousands of examples."""


class Transformer(Section):
    base: Annotated[str, ModelLocation()] = "distilbert/distilroberta-base"
    """The pretrained encoder. For other languages than English, name one such as `FacebookAI/xlm-roberta-base`."""
    epochs: Positive = 4
    learning_rate: Positive = 5e-5
    batch_size: Count = 16
    max_tokens: Annotated[Count, Field(ge=8)] = 512


class Classifier(Section):
    """Labelling documents, and training a classifier on them."""

    label: Labelling = Labelling()
    data: Examples = Examples()
    kind: Literal["fasttext", "transformer"] = "fasttext"
    fasttext: FastText = FastText()
    transformer: Transformer = Transformer()
    held_out: Annotated[float, Field(gt=0, le=0.5)] = 0.1
    """The share of the examples that the model is measured on, and not trained on."""
    folds: Annotated[Count, Field(ge=2, le=20)] | None = None
    """Measure by cross-validation instead, and train the model on all examples."""
