"""From benchmarks' files to their index: which n-grams tell of an example, and how many of them a page must hold.

An example is a row, and its fields are the texts in it. Each is matched on its own, since a page may quote a question
and not its answer. Words are the segmenter's, so case, spacing and punctuation do not count.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ...core.artifacts import Outcome
from ...core.errors import UserError
from ...core.files import File
from ...core.recipe.classifiers import Decontamination
from ...core.records import read_records
from ...core.records.reading import tables_among
from ...core.records.rows import texts_in
from ...core.storage import write_json
from ..arrays import bounds_of, owners
from ..text.segment import DIGIT, UNSPACED, Segments, segment
from .index import FILTER_BITS, Index, covered_words, filter_places, ngram_hashes

QUESTIONS = {"question", "query", "prompt", "problem", "instruction", "input", "text", "context", "ctx", "goal"}
# One n-gram in common is often chance. Thirteen words are not, and a shorter field must be nearly whole.
FEWEST_WORDS, NEARLY_WHOLE = 13, 0.8
# In scripts without spaces each character is a word, and it takes about twice as many to say as much.
UNSPACED_FACTOR = 2
# An n-gram in so many different fields is the benchmark's template, and says nothing about any example.
TEMPLATE_FIELDS = 50
FIELDS = pa.schema({"example": pa.int64(), "text": pa.large_string(), "main": pa.bool_()})


def read_fields(files: Sequence[File], columns: Sequence[str]) -> tuple[pa.Table, list[str], list[int]]:
    rows, places, benchmarks, wanted = list[Any](), list[str](), [], {name.lower() for name in columns}
    for number, file in enumerate(files):
        for place, row in read_records(file):
            chosen = [(key.strip().lower(), value) for key, value in row.items()]
            if wanted and not (chosen := [(key, value) for key, value in chosen if key in wanted]):
                raise UserError(f"{place}: none of corpus.decontamination.columns is there. It has: {', '.join(row)}.")
            own = [(text, key in QUESTIONS) for key, value in chosen for text in texts_in(value)]
            longest = max((len(text) for text, _ in own), default=0)
            rows += ({"example": len(places), "text": t, "main": main or len(t) == longest} for t, main in own)
            places.append(place)
            benchmarks.append(number)
    return pa.Table.from_pylist(rows, FIELDS), places, benchmarks


def telling_ngrams(words: Segments, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The hashes and first words of n-grams within a field, apart from templates and runs of bare numbers."""
    bounds, hashes = words.text_words, ngram_hashes(words.words, size)
    starts, field = np.arange(len(hashes)), owners(words.text_words)[: len(hashes)]
    letters = bounds_of(words.kinds != DIGIT)
    starts = starts[(starts + size <= bounds[field + 1]) & (letters[starts + size] > letters[starts])]
    # Fields that are the same throughout, such as a passage with many questions, count once.
    identities = np.zeros(len(bounds) - 1, np.uint64)
    np.add.at(identities, field[starts], hashes[starts])
    starts = starts[np.lexsort((identities[field[starts]], hashes[starts]))]
    hashes, own = hashes[starts], identities[field[starts]]
    _, gram = np.unique(hashes, return_inverse=True)
    fresh = (np.diff(gram, prepend=-1) != 0) | (own != np.roll(own, 1))
    telling = np.bincount(gram, fresh)[gram] < TEMPLATE_FIELDS
    return hashes[telling], starts[telling]


def build(tests: Sequence[File], training: Sequence[File], config: Decontamination, folder: Path) -> Outcome:
    tests = tables_among(tests)
    files = [*tests, *tables_among(training)]
    table, places, benchmarks = read_fields(files, config.columns)
    words, examples = segment(table["text"]), table["example"].to_numpy()
    (hashes, starts), bounds = telling_ngrams(words, config.ngram), words.text_words
    sizes = np.zeros(len(table), np.int64)
    found, counts = covered_words(starts, config.ngram, bounds)
    sizes[found] = counts
    unspaced = np.bincount(owners(bounds), words.kinds == UNSPACED, len(table)) > np.diff(bounds) / 2
    fewest = FEWEST_WORDS * np.where(unspaced, UNSPACED_FACTOR, 1)
    # A short answer or choice is an everyday sentence. So is what little a template leaves of a field.
    sizes[(sizes < fewest) & ~(table["main"].to_numpy() & (sizes == np.diff(bounds)))] = 0
    needs = np.ceil(np.maximum(config.coverage * sizes, np.minimum(fewest, NEARLY_WHOLE * sizes)) - 1e-9)
    kept = sizes[np.searchsorted(bounds, starts, "right") - 1] > 0
    bitmap = np.zeros(1 << FILTER_BITS - 3, np.uint8)
    np.bitwise_or.at(bitmap, *filter_places(hashes[kept]))
    index = Index(hashes[kept], starts[kept], bitmap, bounds, sizes, needs, examples, np.array(benchmarks, np.int64))
    index.save(folder)
    write_json(folder / "places.json", places)
    matchable, report = np.bincount(examples, sizes, len(places)) > 0, []
    for number, file in enumerate(files):
        own = index.benchmarks == number
        if not matchable[own].any():
            raise UserError(f"{file.name} has no text of {config.ngram} words or more, so nothing in it can be found.")
        entry = {"name": file.name, "training_set": number >= len(tests), "examples": int(own.sum())}
        report.append(entry | {"too_short": int((own & ~matchable).sum())})
    return {"metrics": {"benchmarks": report, "ngrams": int(kept.sum())}}
