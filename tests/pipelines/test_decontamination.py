import json
import random
import re

import pytest

from herder.core.errors import UserError
from herder.core.jsonl import read_jsonl
from herder.core.recipe.load import load_recipe
from herder.flows.mixes import describe_corpus
from herder.pipelines.decontaminate.stages import index_benchmarks

BARE = {"corpus": {"dedup": None, "heuristics": None, "quality": None}}


def words(text):
    return re.findall(r"[^\W_]+", text.lower())


def coverage(fields, documents):
    """By brute force."""
    grams = {tuple(own[n : n + 8]) for own in map(words, documents) for n in range(len(own) - 7)}
    covered = 0
    for own in map(words, fields):
        covered += len({n + k for n in range(len(own) - 7) if tuple(own[n : n + 8]) in grams for k in range(8)})
    return covered / sum(len(words(field)) for field in fields)


def settings(**own):
    return {"corpus": {"decontamination": own}}


def test_examples_are_found_reported_and_removed(build, workspace, jsonl, prose):
    template = "Read the following problem with care and then give its answer as one number only. "
    tests = [{"question": prose(40), "answer": prose(30), "choices": [prose(9)]} for _ in range(5)]
    templated = [{"prompt": template + prose(20)} for _ in range(60)] + [{"prompt": "Why?"}]
    training = [{"question": prose(30), "numbers": " ".join(map(str, range(40)))}]
    halves = tests[2]["question"].split()
    plants = {
        "disguised": tests[0]["question"].upper().replace(" ", "\n  "),
        "answer": tests[1]["answer"].title().replace(" ", ", "),
        "first part": " ".join(halves[:18]),
        "second part": " ".join(halves[18:36]),
        "choice": tests[3]["choices"][0],
        "template": template,
        "templated": templated[7]["prompt"],
        "training": training[0]["question"],
        "numbers": training[0]["numbers"],
        "clean": "",
    }
    rows = [{"id": id, "text": f"{prose(30)} zzz {text} zzz {prose(30)}"} for id, text in plants.items()]
    files = {
        "benchmarks": [jsonl("a|b.jsonl", tests), jsonl("t.jsonl", templated)],
        "training_sets": jsonl("train.jsonl", training),
    }
    built = build(rows, BARE, settings(**files))
    assert built.reasons == dict.fromkeys(["disguised", "answer", "templated"], "contaminated")
    assert {id: row["benchmark_training"] for id, row in built.kept.items() if row["benchmark_training"]} == {
        "training": "train.jsonl, line 1"
    }
    first, second, third = built.corpus.metrics["funnel"]["decontamination"]["benchmarks"]
    expected = [coverage([row["question"], row["answer"]], [row["text"] for row in rows]) for row in tests]
    assert (first["found"], first["documents"], first["mean_coverage"]) == (2, 2, pytest.approx(sum(expected) / 5))
    assert (second["examples"], second["too_short"], second["found"], third["documents"]) == (61, 1, 1, 1)
    card = describe_corpus(workspace, built.corpus, None, None).path
    listed = {row["example"]: row["coverage"] for row in read_jsonl(card / "contamination.jsonl")}
    assert [listed.get(f"a|b.jsonl, line {n}", 0) for n in range(1, 6)] == pytest.approx(expected, abs=1e-4)
    text = (card / "README.md").read_text("utf-8")
    assert re.findall(r"^## (\w+)", text, re.M) == ["Sources", "Funnel", "Languages", "Mix", "Contamination"]
    assert "| a\\|b.jsonl | 5 | 0 | 2 | 2 |" in text and "| decontamination | 10 | 7 | 3 contaminated |" in text
    reported = build(rows, BARE, settings(**files, remove=False))
    assert not reported.reasons and reported.kept["answer"]["benchmark"] == "a|b.jsonl, line 2"


def test_a_benchmark_in_which_nothing_could_be_found_is_an_error(workspace, jsonl):
    file = jsonl("short.jsonl", [{"question": "What is 2 + 2?", "answer": 4}])
    for own, message in [
        ({}, "short.jsonl has no text of 8 words"),
        ({"columns": "query"}, "line 1: none of.*question"),
    ]:
        with pytest.raises(UserError, match=message):
            index_benchmarks(workspace, load_recipe(None, [settings(benchmarks=file, **own)]).corpus.decontamination)


def test_every_planted_gsm8k_and_humaneval_question_is_found_and_no_web_page(build, shared):
    import gzip

    def read(name):
        return list(map(json.loads, gzip.decompress((shared / "data" / name).read_bytes()).splitlines()))

    chance, web = random.Random(0), [row["text"] for row in read("text/c4.json.gz")]
    names = {"benchmarks/gsm8k-test.jsonl.gz": "question", "benchmarks/humaneval.jsonl.gz": "prompt"}
    items = [row[column] for name, column in names.items() for row in read(name)]
    disguised = (re.sub(r"\s+", lambda _: chance.choice([" ", "\n", "  "]), item.swapcase()) for item in items)
    rows = [{"id": f"planted {n}", "text": f"{chance.choice(web)[:200]} {text}"} for n, text in enumerate(disguised)]
    rows += [{"id": f"clean {n}", "text": text} for n, text in enumerate(web)]
    built = build(rows, BARE, settings(benchmarks=[str(shared / "data" / name) for name in names]))
    assert built.reasons == {f"planted {n}": "contaminated" for n in range(1319 + 164)}
