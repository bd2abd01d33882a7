import math
import random
import shutil
from pathlib import Path

import fasttext
import numpy as np
import pytest
from transformers import AutoModelForSequenceClassification, pipeline

from herder.core.errors import UserError
from herder.core.lots import SAMPLE, cutoff, drawn, rank_keys
from herder.core.recipe.schema import Engine
from herder.core.workspace import Workspace
from herder.pipelines.classify import devices
from herder.pipelines.classify.models import FastTextClassifier, Model

BARE = {"corpus": {"dedup": None, "heuristics": None, "quality": None}}
GERMAN = "der die das und nicht mit auf für ist eine auch nach wird über zwischen Garten Wasser Schule immer wieder"
MARKERS = {"apple": "fruit", "hammer": "tools"}


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    with Workspace(tmp_path_factory.mktemp("workspace"), Engine(runner="FnApiRunner")) as workspace:
        yield workspace


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    """A fastText file that herder did not make."""
    folder = tmp_path_factory.mktemp("published")
    (folder / "lines").write_text("".join(f"__label__{label} {word}\n" for word, label in MARKERS.items()) * 200)
    fasttext.train_supervised(str(folder / "lines"), dim=4, thread=1, verbose=0).save_model(str(folder / "a.bin"))
    return str(folder / "a.bin")


@pytest.fixture
def rows(prose):
    """Document n has the nth highest chance of being fruit, within its language."""
    chance = random.Random(0)
    texts = {"en": prose, "de": lambda: " ".join(chance.choices(GERMAN.split(), k=80))}
    return [
        {"id": f"{language} {n}", "text": f"{text()}\n{'apple ' * (count - n)}{'hammer ' * n}"}
        for (language, text), count in zip(texts.items(), (11, 5), strict=True)
        for n in range(count)
    ]


def chance_of(path, label, text):
    [labels], [chances] = fasttext.load_model(path).predict([text.replace("\n", " ")], k=-1)
    return dict(zip(labels, chances, strict=True))[f"__label__{label}"]


def own(role, **settings):
    return {"corpus": {role: settings}}


def test_scores_are_fasttexts_own_and_each_language_has_its_threshold(build, rows, published):
    built = build(rows, BARE, own("quality", model=published, label="fruit", threshold={"de": 0.5}))
    scores = {row["id"]: chance_of(published, "fruit", row["text"]) for row in rows}
    assert built.reasons == {"de 3": "low_quality", "de 4": "low_quality"}
    assert {id: row["quality"] for id, row in built.kept.items()} == pytest.approx(
        {id: scores[id] for id in built.kept}, abs=1e-4
    )


def test_the_top_share_is_taken_within_each_language_and_nothing_is_scored_twice(build, rows, published, monkeypatch):
    settings = {"model": published, "label": "__label__fruit"}
    assert build(rows, BARE, own("quality", **settings, top=0.25)).kept.keys() == {
        "en 0",
        "en 1",
        "en 2",
        "de 0",
        "de 1",
    }
    monkeypatch.delattr(FastTextClassifier, "predict")
    kept = build(rows, BARE, own("quality", **settings, top={"en": 0, "other": 0.6})).kept
    assert kept.keys() == {"de 0", "de 1", "de 2"}


def test_a_cascade_spares_the_second_model_and_the_top_is_still_a_share_of_all(build, rows, published):
    cascade = {"model": published, "label": "fruit", "top": 0.5}
    built = build(rows, BARE, own("quality", model=published, label="tools", languages="en", top=0.2, cascade=cascade))
    assert built.kept.keys() == {"en 3", "en 4", "en 5", *(f"de {n}" for n in range(5))}
    measured = built.corpus.metrics["funnel"]["quality"]
    assert (measured["scored"], measured["spared"], built.kept["de 0"]["quality"]) == (6, 5, None)


def test_classifiers_decide_domains_and_topics_and_drop_nothing(build, rows, published):
    formulas = {
        "id": "formulas",
        "text": f"{rows[10]['text']} $$a^2 + b^2$$ and $$x = y + 1$$ and $$\\frac{{1}}{{2}}$$",
    }
    rows = [*rows, formulas]
    assert build(rows, BARE).kept["formulas"]["domain"] == "math"
    topic = own("topic", model=published, cascade={"model": published, "threshold": 0.8})
    built = build(rows, BARE, own("math", model=published, label="fruit"), topic)
    for row in rows:
        fruit, found = chance_of(published, "fruit", row["text"]) >= 0.5, built.kept[row["id"]]
        other = "multilingual" if row["id"].startswith("de") else "general"
        assert (found["domain"], found["topic"]) == (("math", "fruit") if fruit else (other, "tools"))
    assert 0 < built.corpus.metrics["funnel"]["topic"]["spared"] < len(rows)


def test_a_few_processes_share_the_shards_on_an_accelerator(build, rows, make_encoder, monkeypatch):
    """The CPU stands in for it, under a name of its own."""
    model, used, usual = make_encoder(AutoModelForSequenceClassification, "bert", num_labels=1), [], Model.load
    monkeypatch.setattr(devices, "choose_arithmetic", lambda _: ("cpu:0", "fp32"))
    monkeypatch.setattr(devices, "lanes", lambda *_: ["cpu:1", "cpu:2"])
    monkeypatch.setattr(Model, "load", lambda model, folder: used.append(model.device) or usual(model, folder))
    kept = build(rows, BARE, "corpus.reading.split_bytes=3000", own("quality", model=str(model), top=0.5)).kept
    stock = pipeline("text-classification", str(model), device="cpu", truncation=True, max_length=80)
    assert set(used) == {"cpu:1", "cpu:2"} and len(kept) == 6 + 3
    expected = [found["score"] for found in stock([row["text"] for row in kept.values()])]
    assert [row["quality"] for row in kept.values()] == pytest.approx(expected, abs=1e-4)


def test_each_language_can_have_a_model_of_its_own(build, rows, published, tmp_path):
    lines = Path(published).with_name("lines").read_text()
    (tmp_path / "lines").write_text(lines.replace("apple", "_").replace("hammer", "apple").replace(" _", " hammer"))
    fasttext.train_supervised(str(tmp_path / "lines"), dim=4, thread=1, verbose=0).save_model(str(tmp_path / "de.bin"))
    shutil.copy(published, tmp_path / "en.bin")
    settings = {"model": str(tmp_path / "{language}.bin"), "languages": "en,de", "label": "fruit", "top": 0.01}
    assert build(rows, BARE, own("quality", **settings)).kept.keys() == {"en 0", "de 4"}


def test_a_wrong_label_or_model_is_named(build, rows, published, tmp_path):
    (tmp_path / "b.bin").write_text("nothing")
    with pytest.raises(UserError, match=r"Set corpus.quality.label to one of: (fruit, tools|tools, fruit)"):
        build(rows, BARE, own("quality", model=published))
    with pytest.raises(UserError, match=r"b\.bin is not a fastText model"):
        build(rows, BARE, own("quality", model=str(tmp_path / "b.bin")))
    with pytest.raises(UserError, match="topic needs a model"):
        build(rows, BARE, own("topic", threshold=0.5))


@pytest.mark.parametrize("count", [1000, 2_000_000])
def test_a_top_share_holds_through_ties_and_signs_and_past_the_sample(count):
    chance = np.random.default_rng(0)
    scores, lots = chance.integers(-3, 4, count) / 2, chance.random(count)
    keys = rank_keys(scores, lots)
    kept = keys >= np.uint64(cutoff(keys[drawn(lots, count)], 0.6))
    assert (
        math.isclose(kept.mean(), 0.6, abs_tol=0.003 * (count > SAMPLE)) and scores[kept].min() >= scores[~kept].max()
    )
