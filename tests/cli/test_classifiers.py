import json
import random
import re
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from scipy.stats import mannwhitneyu, spearmanr
from transformers import AutoModel, pipeline

from herder.cli.main import main
from herder.core.jsonl import read_jsonl
from herder.models.classifier import fasttext_training, transformer_training

GOOD, BAD = ["apple", "pear", "plum", "fig"], ["zinc", "iron", "tin", "lead"]


@pytest.fixture
def herder(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(fasttext_training, "LINES", 3000)

    def run(*arguments, fails=None, plain=False):
        # A transformer would have workers started for it, each of which imports torch.
        engine = ["--set=engine.runner=FnApiRunner"] * (arguments[0] == "score")
        code = main(["classifier", *map(str, arguments), *engine, *["--json"] * (not plain)])
        out, errors = capsys.readouterr()
        assert code == (2 if fails else 0) and re.search(fails or "", errors), errors
        return out if fails or plain else json.loads(out)

    return run


@pytest.fixture
def graded():
    """A text's score is the number of its five words that are good."""
    chance = random.Random(0)
    texts = [chance.choices(GOOD, k=n % 6) + chance.choices(BAD, k=5 - n % 6) for n in range(120)]
    return [{"id": str(n), "text": f"{' '.join(chance.sample(t, 5))} {n}", "score": n % 6} for n, t in enumerate(texts)]


def document_in(body):
    return body["messages"][0]["content"].split("\n")[1]


def grade(body):
    number, score = int(document_in(body).split()[-1]), sum(word in GOOD for word in document_in(body).split())
    if number == 7:
        return 400, "too long"
    return 200, {"choices": [{"message": {"content": "Hmm." if number % 20 == 0 else f"Score: {score}"}}]}


def test_from_labels_to_a_filtered_corpus_with_no_question_asked_twice(herder, jsonl, graded, model_server):
    pages, failing = jsonl("pages.jsonl", [{"id": row["id"], "text": row["text"]} for row in graded]), [True]
    url, seen = model_server(lambda body: (401, "no credit") if failing and len(seen) > 30 else grade(body))
    label = ["label", pages, "--model", "judge:7b", "--url", url, "--concurrency", 1, "--out", "labels"]
    herder(*label, "--documents", 100, fails="401.*OPENAI_API_KEY")
    failing.clear()
    assert herder(*label, "--documents", 100)["counts"]["read"] == 100
    labelled = herder(*label, "--documents", 500)
    assert labelled["counts"] == {"read": 120, "kept": 113, "dropped": {"refused": 1, "unparseable": 6}}
    asked = [document_in(body) for body in seen[:30] + seen[31:] if not document_in(body).endswith(" 7")]
    assert len(asked) == len(set(asked)) == 119 and {body["model"] for body in seen} == {"judge:7b"}
    rows = read_jsonl("labels/labels.jsonl")
    assert all((row["score"], row["labelled_by"]) == (int(row["id"]) % 6, "model") for row in rows)
    assert "Model-labelled" in Path("labels/README.md").read_text()

    trained = herder("train", "--data", "labels", "--folds", 3, "--out", "model")
    truth, found = np.array([(row["target"], row["predicted"]) for row in read_jsonl("model/held-out.jsonl")]).T
    assert trained["metrics"]["model_labelled"] == len(truth) == 113
    assert (
        trained["metrics"]["spearman"] == pytest.approx(spearmanr(truth, found).statistic)
        and np.abs(truth - found).mean() < 0.5
    )
    for row in trained["thresholds"]:
        kept = found >= row["threshold"]
        assert (row["kept"], row["mean_label"]) == pytest.approx((kept.mean(), truth[kept].mean()))

    herder("score", pages, "--model", "model", "--threshold", 2.5, "--out", "best")
    assert set(pq.read_table("best/documents")["id"].to_pylist()) == {row["id"] for row in graded if row["score"] > 2}


def test_a_local_model_labels_in_process_and_its_nonsense_is_an_error(herder, jsonl, graded, make_base):
    model, short = make_base(max_position_embeddings=2048), "--set=classifier.label.max_new_tokens=3"
    herder("label", jsonl("a.jsonl", graded[:3]), "--model", model, short, "--out", "o", fails="None of the 3 answers")
    assert len(read_jsonl(*Path("o/.herder/answers").glob("*/*.jsonl"))) == 3


def test_classes_are_learnt_in_a_script_without_spaces(herder, jsonl):
    chance, letters = (
        random.Random(0),
        {"food & drink": "米飯茶酒肉魚日本", "100% sport": "球走泳跳勝負日本", "law": "法律裁判罪罰日本"},
    )
    rows = [
        {"text": "".join(chance.choices(own, k=9)), "label": name} for name, own in letters.items() for _ in range(40)
    ]
    data = jsonl("a.jsonl", [*rows, rows[0], {"text": " ", "label": "law"}, {"text": "a", "label": None}])
    trained = herder("train", "--data", data, "--out", "model")
    assert trained["counts"]["dropped"] == {"duplicate": 1, "no_label": 1, "no_text": 1}
    assert trained["metrics"]["accuracy"] == 1 and [own["examples"] for own in trained["by_class"].values()] == [4] * 3
    assert "food & drink" in herder("train", "--data", data, "--out", "model", plain=True)
    herder("score", jsonl("b.jsonl", rows), "--model", "model", "--as", "topic", "--out", "topics")
    assert all(row["topic"] == row["label"] for row in pq.read_table("topics/documents").to_pylist())


def test_a_reference_corpus_is_told_from_a_crawl(herder, jsonl, graded):
    reference, crawl = jsonl("a.jsonl", [r for r in graded if r["score"] > 3]), jsonl("b.jsonl", graded[::2])
    trained = herder("train", "--reference", reference, "--crawl", crawl, "--folds", 2, "--out", "model")
    rows = read_jsonl("model/held-out.jsonl")
    sides = [
        [row["predicted"]["reference"] for row in rows if row["target"] == side] for side in ("reference", "crawl")
    ]
    auc = mannwhitneyu(*sides).statistic / len(sides[0]) / len(sides[1])
    assert trained["by_class"]["reference"]["auc"] == pytest.approx(auc) and auc > 0.8
    half = next(row for row in trained["thresholds"] if row["threshold"] == 0.5)
    assert half["recall"] == pytest.approx(np.mean(np.array(sides[0]) >= 0.5))


def test_a_transformer_learns_scores_as_a_stock_model_and_resumes_exactly(
    herder, jsonl, graded, make_encoder, monkeypatch
):
    base = make_encoder(AutoModel, "roberta", initializer_range=0.05)
    settings = "--set=classifier.transformer={epochs: 8, learning_rate: 0.003}"
    train = ["train", "--data", jsonl("a.jsonl", [row | {"score": 10 * row["score"] + 100} for row in graded])]
    train += ["--base", base, settings, "--device", "cpu"]
    assert herder(*train, "--out", "whole")["metrics"]["mean_absolute_error"] < 7
    rows = read_jsonl("whole/held-out.jsonl")
    stock = pipeline("text-classification", "whole/model", device="cpu")([row["text"] for row in rows])
    assert [row["predicted"] for row in rows] == pytest.approx([own["score"] for own in stock], abs=1e-2)

    calls, usual = iter(range(1000)), transformer_training.first_tokens
    monkeypatch.setattr(transformer_training, "first_tokens", lambda *own: 1 / (next(calls) - 3) and usual(*own))
    with pytest.raises(ZeroDivisionError):
        herder(*train, "--out", "broken", "--set=engine.checkpoint_seconds=0")
    herder(*train, "--out", "broken")
    assert next(calls) == 8 * 7 + 1 and read_jsonl("broken/held-out.jsonl") == rows


def test_mistakes_are_named(herder, jsonl, graded):
    out = ["--out", "out"]
    herder("train", "--reference", "a", *out, fails="either --data, or --reference and --crawl")
    herder("train", "--data", jsonl("a.jsonl", [{"text": "a", "grade": 1}]), *out, fails="line 1.*has: text, grade")
    herder("train", "--data", jsonl("a.jsonl", [*graded, {"text": "a", "score": "2,500"}]), *out, fails="121.*'2,500'")
    herder("train", "--data", jsonl("a.jsonl", graded[::6]), *out, fails="two different labels")
    herder("label", "a.jsonl", *out, fails="with --model")
    herder("label", "a.jsonl", "--model", "m", "--rubric", "qualty", *out, fails="one of code, math, quality, topic")
