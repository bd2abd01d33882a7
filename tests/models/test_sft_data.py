import re
import shutil

import numpy as np
import pytest
import torch
from transformers import AutoModel, AutoTokenizer

from herder.core.batches import rows_of
from herder.core.inputs import Function
from herder.core.jsonl import read_jsonl
from herder.core.recipe.dialogs import Curation, Synthetic
from herder.core.recipe.evaluation import Sandbox
from herder.core.workspace import Workspace
from herder.models.curate import selection
from herder.models.curate.rules import broken_rule
from herder.models.synthetic.stages import Checks, import_material, synthesise


def dialog(answer, prompt="Help me!!!! 😀😀😀😀"):
    return {"messages": [{"role": "user", "content": prompt}, {"role": "assistant", "content": answer}]}


def saying(text, finish="stop"):
    return 200, {"choices": [{"message": {"content": text}, "finish_reason": finish}]}


@pytest.mark.parametrize(
    ("answer", "rule"),
    [
        ("Done 🎉🎉 now 🚀✨", "emoji"),
        ("A family: 👨‍👩‍👧‍👦, and flags: 🇫🇷🇩🇪", None),
        ("Wow! Great! So good! Bye!", "exclamations"),
        ("3! + 4! + n! + 6! is even, and a != b != c != d != e.", None),
        ('```\nprint("Hi! Hi! Hi! Hi! 🎉🎉🎉🎉")\n```', None),
        ("I’m so sorry. I apologize for that.", "apologies"),
        ("I'm sorry, I can't help with that.", None),
    ],
)
def test_rules_catch_overuse_in_replies_and_spare_code_and_maths(answer, rule):
    assert broken_rule(dialog(answer), Curation(), ()) == rule


@pytest.mark.parametrize(("cluster_size", "missed"), [(2000, 0), (100, 5)])
def test_semantic_dedup_equals_a_greedy_search_over_all_pairs(monkeypatch, cluster_size, missed):
    monkeypatch.setattr(selection, "CLUSTER_SIZE", cluster_size)
    chance = np.random.default_rng(0)
    vectors = chance.normal(size=(150, 32))[chance.integers(150, size=400)] + 0.01 * chance.normal(size=(400, 32))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    grades = [{"id": str(n), "quality": 3, "difficulty": int(chance.integers(1, 4))} for n in range(400)]
    kept = []
    for number in sorted(range(400), key=lambda n: -grades[n]["difficulty"]):
        if all(vectors[number] @ vectors[other] < 0.95 for other in kept):
            kept.append(number)
    drops = selection.select(grades, vectors, Curation())
    assert not set(kept) & set(drops) and 400 - len(drops) - len(kept) <= missed and len(kept) < 150
    assert all(int(own["duplicate_of"]) not in drops for own in drops.values())
    assert all(vectors[n] @ vectors[int(own["duplicate_of"])] >= 0.95 for n, own in drops.items())


def test_quality_is_the_reward_models_top_quarter_or_the_judges_top_mark():
    grades = [{"reward": float(n), "quality": 3 if n == 1 else 2, "topic": "code"} for n in range(8)]
    grades.append({"reward": None, "quality": None})
    reasons = {n: own["reason"] for n, own in selection.select(grades, None, Curation()).items()}
    assert reasons == dict.fromkeys([0, 2, 3, 4, 5], "low_quality") | {8: "ungraded"}
    assert set(range(9)) - set(selection.select(grades, None, Curation(max_topic_share=0.3))) == {7}


def test_curate_grades_drops_and_accounts_for_every_dialog(herder, jsonl, model_server, make_encoder):
    def judge(body):
        text = body["messages"][0]["content"]
        if "request about" in text:
            return saying("Label: advice")
        return saying(
            "Score: 1" if "zinc" in text else "Score: 3" if "accuracy" in text or "Now" in text else "Score: 1"
        )

    rows = [
        dialog("1. fig\n2. pear\n3. plum\n4. mango", "Name some fruits."),
        dialog("1. fig\n2. pear\n3. plum\n4. mango", "Now Name some fruits."),
        dialog("1. oak", "List several trees for me."),
        dialog("1. oak", "List several trees for me."),
        dialog("1. zinc", "Pick any animals."),
        dialog("Wow! Great! So good! Bye!", "Say more."),
        dialog("4", "What is  two and TWO?"),
    ]
    encoder, (url, seen) = make_encoder(AutoModel, "bert"), model_server(judge)
    model, tokenizer = AutoModel.from_pretrained(encoder), AutoTokenizer.from_pretrained(encoder)
    texts = ["User: {}\n\nAssistant: {}".format(*(m["content"] for m in row["messages"])) for row in rows[:3]]
    a, b, c = (model(**tokenizer(text, return_tensors="pt")).last_hidden_state[0].mean(0) for text in texts)
    near, far = torch.cosine_similarity(a, b, 0).item(), torch.cosine_similarity(b, c, 0).item()
    assert near > far
    benchmark = jsonl("test.jsonl", [{"question": "What is two and two?", "answer": "4"}])
    options = [
        "--data",
        jsonl("d.jsonl", rows),
        "--judge",
        "big",
        "--url",
        url,
        "--benchmarks",
        benchmark,
        "--out",
        "o",
    ]
    options += [f"--set=posttrain.curation.embeddings={encoder}", "--set=posttrain.curation.similarity=1"]
    tokenizer.pad_token = tokenizer.convert_ids_to_tokens(1)
    tokenizer.save_pretrained(encoder)
    assert herder("curate", *options)["counts"]["kept"] == 3
    asked = len(seen)
    curated = herder("curate", *options, f"--set=posttrain.curation.similarity={near - 1e-4}")
    reasons = ["duplicate", "evaluation_prompt", "exclamations", "low_quality", "semantic_duplicate"]
    assert curated["counts"] == {"read": 7, "kept": 2, "dropped": dict.fromkeys(reasons, 1)} and len(seen) == asked
    harder, tree = read_jsonl("o/dialogs.jsonl")
    assert [harder["messages"], tree["messages"]] == [rows[1]["messages"], rows[2]["messages"]]
    assert (harder["difficulty"], harder["topic"], curated["metrics"]["topics"]) == (3, "advice", {"advice": 2})
    assert [row["duplicate_of"] for row in read_jsonl("o/dropped.jsonl") if "duplicate_of" in row] == [harder["id"]]


@pytest.fixture
def synthetic(tmp_path, jsonl, model_server):
    def write(rows, answer, rule=None, **settings):
        workspace, files = Workspace(tmp_path / "workspace"), [jsonl("material.jsonl", rows)]
        config = Synthetic(files=files, model="big", server={"url": model_server(answer)[0]}, **settings)
        material = import_material(workspace, config)
        made = synthesise(workspace, config, material, None, Checks(rule, Sandbox()))
        texts = {row["prompt"][0]["content"]: row["completion"][0]["content"] for row in rows_of([made], "dialogs")}
        return texts, made

    return write


def test_a_teacher_tries_again_until_its_answer_is_whole_and_passes(synthetic):
    script = {"easy": ["yes"], "hard": ["no", "cut", "yes"], "hopeless": ["no"] * 3}

    def teacher(body):
        said = script[body["messages"][0]["content"]].pop(0)
        return saying("yes", "length") if said == "cut" else saying(said)

    rule = Function("yes", "yes", lambda row, response: response == "yes")
    texts, made = synthetic([{"prompt": name} for name in script], teacher, rule, gate=True)
    assert texts == {"easy": "yes", "hard": "yes"} and made.counts["dropped"] == {"failed_check": 1}


@pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
def test_code_is_revised_from_its_failure_and_only_what_passes_is_kept(synthetic):
    def coder(body):
        told = "AssertionError" in body["messages"][-1]["content"]
        return saying(f"```python\ndef double(x):\n    return x {'*' if told else '+'} 2\n```")

    cases = {"At once.": "double(2) == 4", "Later.": "double(3) == 6", "Never.": "double(3) == 7"}
    rows = [{"text": text, "test_list": [f"assert {case}"]} for text, case in cases.items()]
    texts, made = synthetic(rows, coder, kind="code")
    assert {prompt.split(".")[0]: "* 2" in code for prompt, code in texts.items()} == {"At once": False, "Later": True}
    assert made.counts["dropped"] == {"failed_tests": 1} and made.metrics["at_a_later_attempt"] == 1


def test_questions_come_from_a_chunk_and_are_asked_of_the_whole_text(synthetic):
    def reader(body):
        words = re.findall(r"w\d+", text := body["messages"][0]["content"])
        assert len(set(words)) == 10
        return saying(f"What follows {words[0]}?" if "Write one question" in text else words[1])

    document = " ".join(f"w{number}" for number in range(205))
    texts, made = synthetic([{"Text": document}], reader, kind="documents", words=100, chunk_words=10)
    assert made.counts == {"read": 3, "kept": 2, "dropped": {"too_short": 1}}
    for prompt, answer in texts.items():
        text, asked = prompt.split("\n\n")
        assert text in document and len(text.split()) == 100
        assert f"{asked.removeprefix('What follows ').rstrip('?')} {answer}" in text
