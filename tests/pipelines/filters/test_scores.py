"""The kernels, against plain Python."""

import gzip
import json
import random
from collections import Counter

import numpy as np
import py3langid.langid
import pyarrow as pa
import pytest
from scipy.stats import entropy

from herder.pipelines.filters import langid
from herder.pipelines.filters.divergence import BUCKETS, Reference, histograms
from herder.pipelines.filters.repetition import coverage, repeated_grams, repeated_lines
from herder.pipelines.text import tokens
from herder.pipelines.text.phrases import Phrases
from herder.pipelines.text.segment import segment

CHANCE = random.Random(0)
RUNS = [CHANCE.choices(range(CHANCE.randrange(2, 6)), k=CHANCE.randrange(90)) for _ in range(300)]
FLAT, BOUNDS = np.concatenate(RUNS).astype(np.uint64), np.cumsum([0, *map(len, RUNS)])
HASHES = np.random.default_rng(0).integers(1, 2**63, 6).astype(np.uint64)[FLAT]


def grams(run, size):
    return [tuple(run[start : start + size]) for start in range(len(run) - size + 1)]


def test_coverage_equals_brute_force():
    expected = []
    for run in RUNS:
        own = grams(run, 3)
        covered = {start + n for start, gram in enumerate(own) if gram in own[:start] for n in range(3)}
        expected.append(len(covered) / max(1, len(run)))
    assert coverage(HASHES, BOUNDS, np.zeros(len(RUNS)), 3).tolist() == expected


def test_gophers_ngrams_equal_brute_force():
    def top(run, size):
        return next(((sum(gram) + size - 1) * count for gram, count in Counter(grams(run, size)).most_common(1)), 0)

    def duplicate(run, size):
        own, seen, total, free = grams(run, size), set(), 0, 0
        for start, gram in enumerate(own):
            if start >= free and gram in seen:
                total, free = total + sum(gram), start + size
            elif start >= free:
                seen.add(gram)
        return total

    expected = [[(top if size < 5 else duplicate)(run, size) for size in range(2, 11)] for run in RUNS]
    assert repeated_grams(HASHES, FLAT.astype(np.int32), BOUNDS).tolist() == expected


def test_repeated_lines_and_paragraphs_equal_brute_force():
    found = repeated_lines(HASHES * (FLAT > 0), FLAT.astype(np.int64), BOUNDS)
    for number, run in enumerate(RUNS):
        text = "\n".join("x" * size for size in run)
        for level, parts in enumerate([text.split(), [own.strip() for own in text.split("\n\n") if own.strip()]]):
            again = [part for place, part in enumerate(parts) if part in parts[:place]]
            assert found[level, :, number].tolist() == [len(parts), len(again), len("".join(again))]


def test_tokens_are_cut_as_spacy_cuts_them():
    expected = '" Well ... it \'s 3.5 % , e.g. a well - known ( U.S. ) case : see https://a.org/x-y or 10 - 12 ! "'
    text = '"Well... it\'s 3.5%, e.g. a well-known (U.S.) case: see https://a.org/x-y or 10-12!"'
    assert tokens.tokenise(segment(pa.array([text]), symbols=True)).sizes.tolist() == list(map(len, expected.split()))


def test_phrases_are_found_whatever_their_case_and_script():
    lines = ["A Big, red dog", "big dog", "赤い犬がいる big red", "red"]
    found = segment(pa.array(lines))
    lists, counts = Phrases([["big red", "赤い犬"], ["DOG"], []]).find(found.words, found.text_words)
    assert (lists.tolist(), counts.tolist()) == ([3, 2, 1, 0], [1, 0, 2, 0])


@pytest.mark.parametrize("length", [50, 1000, 50_000])
def test_divergence_is_scipys_less_what_length_explains(length):
    chance, counts = np.random.default_rng(0), 1e7 / np.arange(1, BUCKETS + 1)
    shares = (counts + 0.5) / (counts + 0.5).sum()
    drawn = np.concatenate([chance.choice(BUCKETS, (60, length), p=shares), chance.integers(0, BUCKETS, (1, length))])
    counted = histograms(drawn.ravel().astype(np.uint64) << np.uint64(48), np.arange(62) * length)
    excess = Reference(counts).excess(*counted, np.arange(61))
    exact = np.array([entropy(np.bincount(row, minlength=BUCKETS), shares) for row in drawn])
    assert excess - excess[0] == pytest.approx(exact - exact[0])
    assert excess[:60].mean() == pytest.approx(0, abs=0.1)


def test_languages_equal_py3langids(shared):
    with gzip.open(shared / "data/text/languages.jsonl.gz") as lines:
        texts = ["", "HELLO THERE", "e\u0301te\u0301", *[json.loads(line)["text"] for line in lines][::10]]
    oracle = py3langid.langid.LanguageIdentifier.from_model_file(py3langid.langid.MODEL_FILE, norm_probs=True)
    names, scores = zip(*map(oracle.classify, texts), strict=True)
    found = langid.identify(texts)
    assert (tuple(found[0]), found[1]) == (names, pytest.approx(scores, abs=1e-3))
