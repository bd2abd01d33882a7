"""Settings for building a corpus, from input files to documents."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from .classifiers import Classification
from .fields import Count, Files, OptionalFile, Section, Share
from .filters import Block, Filters, Heuristics, Redaction
from .reading import Extraction, Reading


def read_codes(value: object) -> object:
    text = " ".join(map(str, value)) if isinstance(value, list | tuple) else value
    return sorted(set(text.replace(",", " ").lower().split())) if isinstance(text, str) else value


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
    scope: Literal["global", "source", "input"] = "global"
    """Compare all documents, only those with the same `source`, or only those from the same entry of `inputs`."""
    against: Files = ()
    """Earlier corpora, as herder wrote them. What they already have is dropped too."""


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


class Corpus(Classification):
    inputs: Files = ()
    """Files, folders, globs or URLs."""
    limit: Count | None = None
    """Read only the first records, as a trial."""
    reading: Reading = Reading()
    extraction: Extraction = Extraction()
    block: Block | None = Block()
    language: Language | None = Language()
    dedup: Dedup | None = Dedup()
    heuristics: Heuristics | None = Heuristics()
    filters: Filters = ()
    """Your own functions, each as `file.py:name`, or as `{function, min, max, languages, domains}`."""
    redaction: Redaction | None = Redaction()

    @model_validator(mode="after")
    def check_language(self) -> Self:
        steps = [
            name for name in ("dedup", "heuristics", "filters", *Classification.model_fields) if getattr(self, name)
        ]
        if steps and not self.language:
            raise ValueError(f"language cannot be null, since it is needed by: {', '.join(steps)}")
        return self

    @property
    def by_input(self) -> bool:
        """Whether it matters which entry of `inputs` a document came from."""
        return bool(self.dedup and self.dedup.minhash and self.dedup.minhash.scope == "input")
