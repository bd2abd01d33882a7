"""Settings for building a corpus, from input files to a mix of tokens."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from .fields import Count, CountOrZero, Files, OptionalFile, OptionalModel, Positive, Section, Share
from .reading import Extraction, Reading

Domain = Literal["general", "math", "code", "multilingual"]
Weights = dict[Domain, Annotated[float, Field(ge=0)]]


def read_codes(value: object) -> object:
    codes = value.replace(",", " ").split() if isinstance(value, str) else value
    return sorted({str(code).lower() for code in codes}) if isinstance(codes, list | tuple) else codes


class Language(Section):
    keep: Annotated[tuple[str, ...], BeforeValidator(read_codes)] = ()
    """The languages to keep, such as `[en, de]`. Empty keeps all. Source code is always kept."""
    model: OptionalFile = None
    """A fastText language identifier, such as `lid.176.bin`. Without one, py3langid is used."""
    min_score: Share = 0.0
    """Drop documents whose language is less certain than this."""


class MinHash(Section):
    shingle: Annotated[Count, Field(le=64)] = 5
    """Words in a shingle."""
    bands: Annotated[Count, Field(le=256)] = 14
    """Bands in a signature. More bands find more candidates."""
    rows: Annotated[Count, Field(le=64)] = 8
    """Hashes in a band."""
    threshold: Share = 0.75
    """The estimated Jaccard similarity to a kept document at which a candidate is dropped."""


class Lines(Section):
    max_repeats: Count = 6
    """Remove a line that stands in more documents of a bucket than this."""
    bucket_documents: Count = 30_000_000
    """Documents in a bucket."""


class Dedup(Section):
    url: bool = True
    """Keep only the newest capture of each URL."""
    minhash: MinHash | None = MinHash()
    """Near-duplicate documents, within each language."""
    lines: Lines | None = Lines()
    """Boilerplate lines, within each language."""


class Heuristics(Section):
    min_words: CountOrZero = 50
    """Drop prose with fewer words. In scripts without spaces, three characters count as two words."""
    min_letter_words: Share = 0.6
    """Drop prose in which a smaller share of the words have a letter."""
    max_line_repetition: Share = 0.5
    """Remove a line if more than this share of it repeats its own earlier 5-grams."""
    max_repetition: Share = 0.5
    """Drop a document if more than this share of its prose repeats its own earlier 10-grams."""
    max_dirty_words: Share = 0.02
    """Drop a document if more than this share of its words, and at least three, are dirty."""
    dirty_words: OptionalFile = None
    """A file with one word on each line, in place of the short English list that herder ships."""
    max_kl: Positive = 3.0
    """Drop prose whose words diverge from those of its language by this many nats more than chance would."""


class Quality(Section):
    model: OptionalFile = None
    """A fastText classifier. Without one, herder's own scores English prose."""
    label: str = "__label__high"
    """The label whose probability is the score."""
    threshold: Share = 0.0
    """Drop documents that score lower."""


class Corpus(Section):
    inputs: Files = ()
    """Files, folders, globs or URLs."""
    limit: Count | None = None
    """Read only the first records, as a trial."""
    reading: Reading = Reading()
    extraction: Extraction = Extraction()
    language: Language | None = Language()
    dedup: Dedup | None = Dedup()
    heuristics: Heuristics | None = Heuristics()
    quality: Quality | None = Quality()

    @model_validator(mode="after")
    def check_language(self) -> Self:
        if not self.language and (self.dedup or self.heuristics or self.quality):
            raise ValueError("dedup, heuristics and quality work within each language, so language cannot be null")
        return self


class Tokenizer(Section):
    name: OptionalModel = None
    """A Hugging Face tokenizer's name, folder or `tokenizer.json`. Without one, a tokenizer is trained."""
    vocabulary: Annotated[Count, Field(ge=256)] = 128_000
    """Ordinary tokens to learn. A small corpus may yield fewer."""
    special_tokens: Annotated[Count, Field(ge=16)] = 256
    """Special tokens, most of them reserved, which follow the ordinary ones."""
    sample_bytes: Count = 1_000_000_000
    """Train on about this much text, drawn evenly from the corpus."""


class Mix(Section):
    weights: Weights = Field(default_factory=dict)
    """Each domain's share of the tokens. Empty means the corpus's own shares."""
    annealing: Weights = Field(default_factory=dict)
    """The shares during annealing. Empty means the same as `weights`."""
    max_epochs: Positive = 4
    """How often a domain may be gone through."""
    validation: Annotated[float, Field(ge=0, le=0.5)] = 0.01
    """The share of documents that is held out."""

    @model_validator(mode="after")
    def check_weights(self) -> Self:
        if any(weights and not sum(weights.values()) for weights in (self.weights, self.annealing)):
            raise ValueError("at least one weight must be above 0")
        return self
