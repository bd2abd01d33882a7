import json
from pathlib import Path

import pytest

from herder.core.example import task
from herder.core.jsonl import read_jsonl

SHORT = ["--set", "posttrain.sampling.max_new_tokens=20", "--set", "posttrain.evaluation.max_new_tokens=20"]


@pytest.mark.parametrize(("size", "parameters"), [("8b", 8.03e9), ("70b", 70.6e9), ("405b", 405.9e9)])
def test_the_papers_presets_pass_plan(herder, size, parameters):
    herder("init", size, "--from", f"llama3-{size}")
    planned = herder("plan", f"{size}/recipe.yaml")
    assert planned == herder("plan", f"llama3-{size}")
    expected = {"parameters": parameters, "tokens": 15.6e12, "flops": 6 * parameters * 15.6e12}
    assert {name: planned["pretraining"][name] for name in expected} == pytest.approx(expected, rel=2e-3)
    herder("run", f"llama3-{size}", fails="posttrain.preferences.files")
    assert not Path("herder-workspace").exists()


def test_mistakes_are_one_message(herder):
    herder("init")
    herder("init", fails="already there")
    herder("plan", "quikstart", fails="quickstart")
    herder("plan", "quickstart", "--set", "seed", fails="key=value")
    herder("run", "quickstart", "--set", "corpus.inputs=nowhere", fails="nowhere matches no file")
    herder("extract", "recipe.yaml", "--out", ".", fails="which is not herder's")
    herder("chat", ".", fails="is not a model")
    herder("pretrain", ".", "--out", "out", fails="holds no token shards")
    herder("status", "--workspace", "elsewhere", fails="no workspace")
    assert [run["state"] for run in herder("status")["runs"]] == ["failed"]


def test_each_corpus_stage_runs_alone(herder):
    shared = ["--recipe", "quickstart", "--workspace", "work", "--workers", 1]
    extracted = herder("extract", "example://crawl", "--out", "text", "--limit", 300, *shared)
    assert extracted["counts"]["read"] == 300 and extracted["counts"]["dropped"].keys() <= {"non_200", "not_html"}
    assert extracted == json.loads(Path("text/manifest.json").read_text())
    deduplicated = herder("dedup", "text", "--out", "distinct", *shared)
    assert deduplicated["counts"]["read"] == extracted["counts"]["kept"] > deduplicated["counts"]["kept"]
    assert herder("tokenizer", "distinct", "--out", "bpe", *shared)["metrics"]["vocabulary"] == 1536
    corpus = herder("corpus", "distinct", "--out", "corpus", "--languages", "en", "--tokenizer", "bpe", *shared)
    assert corpus["counts"]["dropped"]["other_language"] and "multilingual" not in corpus["tokens"]["domains"]
    mix = herder("mix", "corpus", "--out", "mix", "--set", "mix.weights={code: 3, general: 1}")
    assert mix["metrics"]["weights"] == {"code": 0.75, "general": 0.25}
    small = ["pretrain.initial.tokens=4K", "pretrain.long_context=null", "pretrain.annealing=null"]
    trained = herder("pretrain", "corpus", "--mix", "mix", "--out", "base", *shared[:4], *(f"--set={s}" for s in small))
    assert trained["inputs"]["mix"] == mix["key"] and "model/model.safetensors" in trained["files"]


@pytest.fixture
def data(jsonl):
    dialogs = task.dialogs()[:60]
    pairs = [{"prompt": row["prompt"], "chosen": row["completion"], "rejected": "No."} for row in dialogs]
    return jsonl("dialogs.jsonl", dialogs), jsonl("pairs.jsonl", pairs[:40]), jsonl("valid.jsonl", pairs[40:])


def test_each_training_stage_runs_alone(herder, base, data):
    (dialogs, pairs, valid), fast = data, ["--set", "posttrain.sft={steps: 40, learning_rate: 0.01}"]
    assert (
        herder("sft", "--model", base, "--data", dialogs, "--out", "sft", "--limit", 50, *fast)["counts"]["kept"] == 50
    )
    reward = herder(
        "reward", "--model", base, "--data", pairs, "--eval", valid, "--out", "rm", "--set=posttrain.reward.steps=9"
    )
    assert herder("score", "--model", "rm", "--data", valid)["metrics"]["accuracy"] == pytest.approx(
        reward["metrics"]["accuracy"]
    )
    herder("score", "--model", "sft", "--data", valid, fails="is not a reward model")
    herder("sample", "--model", "sft", "--prompts", valid, "--k", 4, "--reward", "rm", "--out", "samples", *SHORT)
    sampled = {row["prompt"][0]["content"]: row["samples"] for row in read_jsonl("samples/samples.jsonl")}
    for row in (picked := read_jsonl("samples/dialogs.jsonl")):
        whole = [sample for sample in sampled[row["prompt"][0]["content"]] if sample["stopped"] and sample["text"]]
        assert row["completion"][0]["content"] == max(whole, key=lambda sample: sample["reward"])["text"]
    assert picked and {len(samples) for samples in sampled.values()} == {4}
    assert (
        herder("dpo", "--model", "sft", "--data", pairs, "--eval", valid, "--out", "dpo")["metrics"]["accuracy"] > 0.5
    )
    Path("rules.py").write_text("def numbered(row, response): return response.startswith('1.')\ndef bad(*_): 1 / 0")
    evaluated = herder("eval", "dpo", "--task", valid, "--rule", "rules.py:numbered", "--out", "eval", *SHORT)
    answers = [row["samples"][0] for row in read_jsonl("eval/answers.jsonl")]
    assert (
        evaluated["metrics"]["pass_rate"] == sum(a["stopped"] and a["text"].startswith("1.") for a in answers) / 20 > 0
    )
    herder("eval", "dpo", "--task", valid, "--rule", "rules.py:bad", *SHORT, fails="ZeroDivisionError")
    assert herder("chat", "dpo", "--prompt", "Name some fruits.", *SHORT)["messages"][1]["role"] == "assistant"


def test_post_training_needs_only_a_model_and_pairs_and_its_output_can_be_exported(herder, make_base, data):
    model = make_base(num_hidden_layers=3, max_position_embeddings=96)
    run = herder("posttrain", "--model", model, "--data", data[1], "--out", "out", "--set=posttrain.rounds=2")
    rounds = run["post_training"]["rounds"]
    assert [row["pairs"] for row in rounds] == [None, 4, 4]
    assert [row["counts"]["reward"]["read"] for row in rounds[1:]] == [4, 8]
    assert "reward" in run["post_training"]["test"] and Path("out/model/chat_template.jinja").exists()
    shipped = herder("export", "out", "--fp8", "--out", "shipped")
    assert shipped["counts"]["read"] == 8 and shipped["metrics"]["rewards"]["prompts"] == shipped["counts"]["kept"] > 0
    assert "pairs.jsonl" in (card := Path("shipped/model/README.md").read_text()) and "On 8 test prompts" in card
