import gzip
import json
import random
import re
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import pytest
from scipy.stats import entropy

import herder.core.example
from herder.core.errors import UserError
from herder.pipelines.filters.divergence import BUCKETS, Reference
from herder.pipelines.filters.repetition import coverage

SENTENCES = json.loads(Path(herder.core.example.__file__).with_name("sentences.json").read_bytes())


def test_coverage_equals_brute_force():
    chance = random.Random(0)
    runs = [chance.choices(range(3), k=chance.randrange(40)) for _ in range(200)]
    expected = []
    for run in runs:
        grams = [tuple(run[start : start + 3]) for start in range(len(run) - 2)]
        covered = {start + n for start, gram in enumerate(grams) if gram in grams[:start] for n in range(3)}
        expected.append(len(covered) / max(1, len(run)))
    words, bounds = np.concatenate(runs).astype(np.uint64), np.cumsum([0, *map(len, runs)])
    assert coverage(words, np.full(len(words), 3), bounds, 3).tolist() == expected


@pytest.mark.parametrize("length", [50, 1000, 50_000])
def test_divergence_is_scipys_less_what_length_explains(length):
    chance, counts = np.random.default_rng(0), 1e7 / np.arange(1, BUCKETS + 1)
    shares = (counts + 0.5) / (counts + 0.5).sum()
    drawn = np.concatenate([chance.choice(BUCKETS, (60, length), p=shares), chance.integers(0, BUCKETS, (1, length))])
    excess = Reference(counts).excess(
        np.repeat(np.arange(61), length), drawn.ravel().astype(np.uint64) << np.uint64(48), 61
    )
    exact = np.array([entropy(np.bincount(row, minlength=BUCKETS), shares) for row in drawn])
    assert excess - excess[0] == pytest.approx(exact - exact[0])
    assert excess[:60].mean() == pytest.approx(0, abs=0.1)


def test_each_heuristic_names_its_reason(build, prose):
    line = prose(30)
    texts = {
        "too_short": prose(20),
        "few_letters": prose(30) + " ".join(f" {n * 7919 % 1000}" for n in range(100)),
        "repetitive": "\n".join(f"{line} {n}" for n in range(20)),
        "dirty_words": f"{prose()} Porn XXX porn sluts",
        "kl_outlier": " ".join(re.findall(r"\w+", topics["execmodel"])),
    }
    log = "retrying the connection to the server failed " * 20
    rows = [{"id": id, "text": text} for id, text in texts.items()] + [{"id": "log", "text": f"{prose()}\n{log}"}]
    # The outlier is an eightieth of so small a reference, which caps how far it can be from it.
    built = build(rows + [{"id": str(n), "text": prose(1000)} for n in range(120)], "corpus.heuristics.max_kl=1.5")
    assert built.reasons == {reason: reason for reason in texts}
    assert "retrying" not in built.kept["log"]["text"]


def test_a_users_word_list_replaces_ours(build, prose, tmp_path):
    (tmp_path / "words.txt").write_bytes("\ufeffÄpfel\r\n\r\n# fruit only\r\n".encode())
    rows = [{"id": word, "text": f"{prose()} {word} {prose(3)} {word} {word}"} for word in ("äpfel", "porn")]
    assert build(rows, f"corpus.heuristics.dirty_words={tmp_path / 'words.txt'}").reasons == {"äpfel": "dirty_words"}


def test_languages_are_kept_by_name_and_code_always(build, prose):
    rows = [{"id": language, "text": " ".join(sentences), "language": "?"} for language, sentences in SENTENCES.items()]
    rows += [{"id": "en", "text": prose()}, {"id": "code", "text": f"```\n{Path(__file__).read_text()[:900]}\n```"}]
    built = build(rows, "corpus.language.keep=ja,en")
    assert {id: (row["language"], row["domain"]) for id, row in built.kept.items()} == {
        "ja": ("ja", "multilingual"),
        "en": ("en", "general"),
        "code": ("code", "code"),
    }
    assert built.kept["ja"]["input_language"] == "?"
    assert built.reasons == dict.fromkeys(["de", "es", "fr"], "other_language")
    with pytest.raises(UserError, match="has no english"):
        build(rows, "corpus.language.keep=english")
    with pytest.raises(UserError, match="No document is left after the language filter"):
        build(rows[:3], "corpus.language.keep=sv")


def test_a_fasttext_model_can_identify_languages(build, shared):
    rows = [{"id": language, "text": " ".join(sentences)} for language, sentences in SENTENCES.items()]
    built = build(rows, f"corpus.language.model={shared / 'data/models/lid.176.ftz'}")
    assert [row["language"] for row in built.kept.values()] == list(built.kept)


def test_quality_ranks_a_lesson_over_an_advert_and_drops_only_under_a_threshold(build):
    lesson = "Photosynthesis is the process by which plants use energy from light to make sugar. Students learn how"
    lesson += " cells, water and carbon take part, and scientists study its effects on the climate of the earth."
    advert = (
        "I love my new shoes! Shop our great deals today, and get free shipping on your order. Call us now to book."
    )
    rows, short = [{"id": "lesson", "text": lesson}, {"id": "advert", "text": advert}], "corpus.heuristics.min_words=5"
    kept = build(rows, short).kept
    assert kept["advert"]["quality"] < 0.5 < kept["lesson"]["quality"]
    assert build(rows, short, "corpus.quality.threshold=0.5").reasons == {"advert": "low_quality"}


@pytest.mark.parametrize("name", ["fineweb2-german.jsonl.gz", "fineweb2-spanish.jsonl.gz", "oscar-japanese.jsonl.gz"])
def test_defaults_keep_the_text_that_other_pipelines_kept(build, shared, name):
    with gzip.open(shared / "data" / "text" / name) as lines:
        good = [row for row in map(json.loads, lines) if not row.get("filter_reason")]
    built = build(
        [{"id": str(n), "text": row.get("text") or row["content"]} for n, row in enumerate(good)], "corpus.dedup=null"
    )
    assert len(built.kept) >= 0.9 * len(good)
