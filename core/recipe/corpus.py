"""Settings for building a corpus, from input files to documents."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from .classifiers import Classification
from .fields import Count, CountOrZero, Files, OptionalFile, Positive, Section, Share
from .reading import Extraction, Reading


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


class Corpus(Classification):
    inputs: Files = ()
    """Files, folders, globs or URLs."""
    limit: Count | None = None
    """Read only the first records, as a trial."""
    reading: Reading = Reading()
    extraction: Extraction = Extraction()
    language: Language | None = Language()
    dedup: Dedup | None = Dedup()
    heuristics: Heuristics | None = Heuristics()

    @model_validator(mode="after")
    def check_language(self) -> Self:
        if not self.language and (
            self.dedup or self.heuristics or any(getattr(self, name) for name in Classification.model_fields)
        ):
            raise ValueError("dedup, heuristics and quality work within each language, so language cannot be null")
        return self
