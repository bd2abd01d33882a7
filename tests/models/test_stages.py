"""The commands' own parts: dry runs, scoring samples, averaging, and sampling from a server."""

import json
import os
import shlex
import sys
from pathlib import Path

import pytest

from herder.cli.main import main
from herder.core.jsonl import read_jsonl

# It answers with what it was asked, and writes its process id beside itself.
SERVER = """
import json, os, sys
from http.server import BaseHTTPRequestHandler, HTTPServer

class Handler(BaseHTTPRequestHandler):
    def do_GET(self, status=200, body={}):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if len(asked["prompt"]) > 40:
            return self.do_GET(400, {"error": "This exceeds the context."})
        choices = [{"text": json.dumps(asked), "finish_reason": end} for end in ("length", "stop")]
        self.do_GET(200, {"choices": choices})

open(sys.argv[0] + ".pid", "w").write(str(os.getpid()))
HTTPServer((sys.argv[1], int(sys.argv[2])), Handler).serve_forever()
"""


@pytest.fixture
def herder(capsys, tmp_path, monkeypatch):
    def run(*words, status=0):
        assert main(list(map(str, words))) == status
        return capsys.readouterr()[bool(status)]

    monkeypatch.chdir(tmp_path)
    return run


def test_a_dry_run_marks_the_trained_tokens_and_writes_nothing(herder, base, jsonl):
    data = jsonl("pairs.jsonl", [{"prompt": "Fruit?", "chosen": "fig", "rejected": "zinc", "completion": "plum"}])
    shown = {
        name: herder(name, "--model", base, "--data", data, "--dry-run", "--out", "out")
        for name in ("sft", "dpo", "reward")
    }
    assert "Fruit?<|eot_id|><|start_header_id|>assistant<|end_header_id|>\n\n[[plum<|eot_id|>]]" in shown["sft"]
    assert shown["dpo"].index("[[fig<|eot_id|>]]") < shown["dpo"].index("[[zinc<|eot_id|>]]")
    assert "fig[[<|eot_id|>]]" in shown["reward"]
    assert os.listdir() == ["pairs.jsonl"]
    assert "--out" in herder("sft", "--model", base, "--data", data, status=2)


def test_averaged_reward_models_score_samples_as_they_do_pairs(herder, base, rankings, jsonl):
    pairs = jsonl("pairs.jsonl", rankings)
    for name, decay in (("a", 0), ("b", 0.5)):
        options = [
            f"--set=posttrain.reward.{s}"
            for s in ("steps=6", "learning_rate=0.01", f"trl.weight_decay={decay}", "trl.adam_beta2=0.9")
        ]
        herder("reward", "--model", base, "--data", pairs, "--out", name, *options)
    averaged = json.loads(herder("average", "a", "b", "--weights", 3, 1, "--eval", pairs, "--out", "mean", "--json"))
    assert averaged["metrics"]["weights"] == {"model 1": 0.75, "model 2": 0.25}
    assert averaged["metrics"]["scores"]["mean"] == 1
    lists = [
        {"prompt": r["prompt"], "responses": [r[side][0]["content"] for side in ("chosen", "rejected")]}
        for r in rankings
    ]
    herder("score", "--model", "mean", "--data", pairs, "--out", "pairs")
    herder("score", "--model", "mean", "--data", jsonl("lists.jsonl", lists), "--out", "lists")
    expected = [row["rewards"][side] for row in read_jsonl("pairs/scores.jsonl") for side in ("chosen", "rejected")]
    found = [sample["reward"] for row in read_jsonl("lists/scores.jsonl") for sample in row["samples"]]
    assert found == pytest.approx(expected, abs=1e-4)
    assert "differ in" in herder("average", "a", base, "--out", "bad", status=2)


def test_a_server_is_started_asked_in_tokens_and_stopped(herder, base, policy, jsonl):
    Path("server.py").write_text(SERVER)
    prompts = jsonl("prompts.jsonl", [{"prompt": "Fruit?"}, {"prompt": "Fruit? " * 12}])
    server = {"command": shlex.join([sys.executable, "server.py", "{host}", "{port}"])}
    sampling = json.dumps({"server": server, "temperature": 0.5, "max_new_tokens": 9})
    shown = herder(
        "sample",
        "--model",
        base,
        "--prompts",
        prompts,
        "--k",
        2,
        "--out",
        "out",
        "--json",
        f"--set=posttrain.sampling={sampling}",
    )
    assert json.loads(shown)["counts"]["dropped"] == {"too_long": 1}
    row, _ = read_jsonl("out/samples.jsonl")
    asked = json.loads(row["samples"][0]["text"])
    assert asked["prompt"] == policy.format.tokenizer.apply_chat_template(
        row["prompt"], add_generation_prompt=True, return_dict=False
    )
    assert (asked["n"], asked["temperature"], asked["max_tokens"], asked["top_k"]) == (2, 0.5, 9, -1)
    assert [sample["stopped"] for sample in row["samples"]] == [False, True]
    with pytest.raises(ProcessLookupError):
        os.kill(int(Path("server.py.pid").read_text()), 0)


@pytest.mark.slow
def test_ranks_sample_and_score_as_one_process_does(herder, base, rankings, jsonl):
    pairs = jsonl("pairs.jsonl", rankings)
    herder("reward", "--model", base, "--data", pairs, "--out", "reward")
    for ranks in (1, 2):
        settings = [f"--set=engine.ranks={ranks}", "--set=posttrain.sampling.max_new_tokens=9", "--device=cpu"]
        herder("sample", "--model", base, "--prompts", pairs, "--reward", "reward", "--out", ranks, *settings)
    one, two = ([sample for row in read_jsonl(f"{n}/samples.jsonl") for sample in row["samples"]] for n in (1, 2))
    assert two == [sample | {"reward": pytest.approx(sample["reward"], abs=1e-4)} for sample in one]


@pytest.mark.slow
@pytest.mark.skipif("HERDER_TEST_SERVER" not in os.environ, reason="needs a server's command in HERDER_TEST_SERVER")
def test_a_real_servers_greedy_samples_are_herders_own(herder, jsonl):
    """The command must serve SmolLM2-135M-Instruct in fp32."""
    prompts = jsonl("prompts.jsonl", [{"prompt": "What is the capital of France?"}, {"prompt": "Tell a long story."}])
    words = ["sample", "--model", "HuggingFaceTB/SmolLM2-135M-Instruct", "--prompts", prompts, "--k", 2]
    settings = ["--set=posttrain.sampling={temperature: 0, max_new_tokens: 16}", "--set=engine.precision=fp32"]
    herder(*words, *settings, "--out", "own")
    herder(
        *words,
        *settings,
        "--out",
        "served",
        f"--set=posttrain.sampling.server.command={os.environ['HERDER_TEST_SERVER']}",
    )
    assert (served := read_jsonl("served/samples.jsonl")) == read_jsonl("own/samples.jsonl")
    assert [row["samples"][0]["stopped"] for row in served] == [True, False]
