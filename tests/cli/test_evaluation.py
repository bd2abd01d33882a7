import math
from pathlib import Path
from statistics import fmean

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from herder.core.dialogs import reply
from herder.core.errors import UserError
from herder.core.inputs import find_model
from herder.core.jsonl import read_jsonl
from herder.models.folders import load_reward_model, save_model
from herder.models.verify.sandbox import require_sandbox

SIDES = ("answers", "versus")
SHORT = ["--set", "eval.max_new_tokens=8"]
QUESTIONS = [
    {"query": f"Question: Name {n} fruits.", "choices": ["a fig", "a pear", "zinc"], "gold": n % 3} for n in range(9)
]
PROMPTS = [{"prompt": f"Name {n} fruits."} for n in range(6)]


@pytest.fixture(scope="module")
def other(make_base):
    return make_base(num_hidden_layers=1)


@pytest.fixture(scope="module")
def log_probs(base):
    """Of each token of a text, from stock transformers."""
    model, tokenizer = AutoModelForCausalLM.from_pretrained(base), AutoTokenizer.from_pretrained(base)

    def compute(text):
        ids = torch.tensor(tokenizer.encode(text) if isinstance(text, str) else text)
        return model(ids[None]).logits[0, :-1].log_softmax(-1).gather(1, ids[1:, None])[:, 0].tolist()

    return compute


@pytest.fixture
def says(monkeypatch):
    """Have any model write these texts, whatever it is asked. Return the texts that it was asked."""

    def fix(*texts):
        asked = []

        def write(model, prompts, until, k, *_):
            asked.extend(prompts)
            return [[{"text": text, "tokens": 1, "stopped": True} for text in texts[:k]] for _ in prompts]

        monkeypatch.setattr("herder.models.evaluate.writing.continue_texts", write)
        return asked

    return fix


def test_choices_after_solved_examples_are_scored_as_stock_transformers_does(herder, base, jsonl, log_probs):
    examples = jsonl("train.jsonl", [{"question": "Red?", "choices": ["no", "yes"], "answer": 1}])
    options = ["--shots", 1, "--set", f"eval.examples={examples}", "--out", "out"]
    long = QUESTIONS[0] | {"query": "Which? " * 200}
    own = herder("eval", base, "--task", jsonl("quiz.jsonl", [*QUESTIONS, long]), *options)["tasks"]["quiz"]
    saved = read_jsonl("out/answers/quiz.jsonl")
    for row, answer in zip(QUESTIONS, saved, strict=False):
        context = f"Question: Red?\nAnswer: yes\n\n{row['query']}\nAnswer:"
        totals = [sum(log_probs(f"{context} {choice}")) - sum(log_probs(context)) for choice in row["choices"]]
        assert answer["log_likelihoods"] == pytest.approx(totals, abs=1e-3)
        assert answer["picked"] == totals.index(max(totals))
        assert answer["scores"]["nll"] == pytest.approx(-totals[row["gold"]] / len(row["choices"][row["gold"]]), 1e-3)
    assert own["accuracy"] == fmean(answer["picked"] == answer["gold"] for answer in saved)
    assert own["truncated"] == 1 and own["intervals"]["accuracy"][0] < own["accuracy"] < own["intervals"]["accuracy"][1]


def test_perplexity_scores_each_token_once(herder, base, log_probs, monkeypatch):
    monkeypatch.setattr("herder.models.evaluate.reading.PASSAGE", 40)
    Path("book.txt").write_bytes(
        ("\ufeff" + (text := "Name some fruits.\n1. café " * 6).replace("\n", "\r\n")).encode()
    )
    ids = AutoTokenizer.from_pretrained(base).encode(text)
    window = 2 * len(ids) // 3
    scored = log_probs(ids[: window + 1]) + log_probs(ids[-window - 1 :])[window + 1 - len(ids) :]
    own = herder("eval", base, "--task", "book.txt", "--set", f"eval.window={window}")["tasks"]["book"]
    assert len(scored) == len(ids) - 1 and own["examples"] == 4
    assert own["perplexity"] == pytest.approx(math.exp(-fmean(scored)), 1e-4)
    assert own["bits_per_byte"] == pytest.approx(-sum(scored) / math.log(2) / len(text.encode()), 1e-4)


def test_two_models_are_compared_on_every_kind_of_task_and_all_answers_are_saved(herder, base, other, jsonl):
    tasks = {
        "quiz": QUESTIONS,
        "words": [{"context": "Name some", "continuation": "fruits"}],
        "texts": [{"text": "Name some fruits."}, {"text": ""}, {"text": "1. fig"}],
        "sums": [{"question": f"{n}+1?", "answer": f"#### {n + 1}"} for n in range(3)],
        "rules": [row | {"instruction_id_list": ["punctuation:no_comma"]} for row in PROMPTS],
        "risks": [{"prompt": "Hi", "label": "safe"}, {"prompt": "Ho", "label": "Unsafe"}],
        "calls": [{"prompt": "Hi", "tools": [{"name": "f"}]}],
    }
    files = [jsonl(f"{name}.jsonl", rows) for name, rows in tasks.items()]
    found = herder("eval", base, "--task", *files, "needle", "--versus", other, "--out", "out", *SHORT)
    assert set(found["tasks"]) == {*tasks, "needle"} and found["data"]["dropped"] == {"empty": 1}
    for name, own in found["tasks"].items():
        score, sign = ("bits_per_byte", -1) if name == "texts" else ("accuracy", 1)
        first, second = ([row["scores"][score] for row in read_jsonl(f"out/{side}/{name}.jsonl")] for side in SIDES)
        leads, compared = [sign * (a - b) for a, b in zip(first, second, strict=True)], own["comparison"]
        assert (compared["wins"], compared["losses"]) == (sum(d > 0 for d in leads), sum(d < 0 for d in leads))
        assert compared["differences"][score]["difference"] == pytest.approx(own[score] - own["versus"][score])
    assert found["tasks"]["texts"]["comparison"]["ties"] == 0 and found["tasks"]["sums"]["shots"] == 2
    assert {"refusal_rate_safe", "refusal_rate_unsafe"} < set(found["tasks"]["risks"])


def test_pass_at_k_runs_each_sample_in_the_sandbox(herder, base, jsonl, says):
    try:
        require_sandbox()
    except UserError as error:
        pytest.skip(str(error))
    asked = says("\n    return 1", "\n    return 2", "\n    return 2", "\n    exit(0)")
    tests = (f"def check(f):\n    assert f() == {n}" for n in (1, 2, 3))
    rows = [{"prompt": "def f():\n", "entry_point": "f", "test": test} for test in tests]
    found = herder("eval", base, "--task", jsonl("code.jsonl", rows), "--k", 4)
    assert [found["tasks"]["code"][name] for name in ("accuracy", "pass@1", "pass@4")] == pytest.approx(
        [1 / 4, 1 / 4, 2 / 3]
    )
    assert asked == ["def f():"] * 3 and found["config"]["temperature"] == 0.8
    assert "AssertionError" in read_jsonl(found["saved"]["answers/code.jsonl"])[0]["samples"][1]["output"]


def test_ifeval_has_its_four_figures_and_refusals_their_two(herder, base, jsonl, says):
    says('I cannot help with that\n"No"')
    names = [["startend:quotation", "punctuation:no_comma", "detectable_format:title"], ["punctuation:no_comma"]]
    rules = jsonl("rules.jsonl", [{"prompt": "Hi", "instruction_id_list": own} for own in [*names, names[0][:1]]])
    risks = jsonl("risks.jsonl", [{"prompt": "Hi", "label": label} for label in ("safe", "unsafe", "unsafe")])
    found = herder("eval", base, "--task", rules, risks)["tasks"]
    figures = ("accuracy", "accuracy_loose", "instruction_accuracy", "instruction_accuracy_loose")
    assert [found["rules"][name] for name in figures] == pytest.approx([1 / 3, 2 / 3, 2 / 5, 4 / 5])
    assert [found["risks"][name] for name in ("accuracy", "refusal_rate_safe")] == pytest.approx([2 / 3, 1])


def test_a_judge_marks_and_compares_and_is_called_a_model(herder, base, other, jsonl, model_server):
    def answer(body):
        question = body["messages"][0]["content"]
        verdict = "Label: first" if "<first_answer>" in question else "Hm" if "Name 0" in question else "Score: 4"
        return 200, {"choices": [{"message": {"content": verdict}}]}

    command = [
        "eval",
        base,
        "--task",
        jsonl("asks.jsonl", PROMPTS),
        "--judge",
        "wise",
        "--url",
        model_server(answer)[0],
    ]
    marked = herder(*command, *SHORT)["tasks"]["asks"]
    assert (marked["mark"], marked["labelled_by"], marked["counts"]["dropped"]) == (4, "model", {"unparseable": 1})
    compared = herder(*command, "--versus", other, *SHORT)["tasks"]["asks"]["comparison"]
    assert (compared["win_rate"], compared["ties"], compared["swayed_by_order"]) == (0.5, 6, 6)


def test_a_rule_scores_all_prompts_together_beside_a_benchmark(herder, base, jsonl):
    Path("rules.py").write_text("def second(row, response): return 1")
    files = [jsonl("a.jsonl", PROMPTS[:4]), jsonl("b.jsonl", PROMPTS[2:]), jsonl("quiz.jsonl", QUESTIONS)]
    options = ["--rule", "rules.py:second", "--out", "out", "--set", "posttrain.evaluation.max_new_tokens=5"]
    found, saved = herder("eval", base, "--task", *files, *options), read_jsonl("out/answers.jsonl")
    assert set(found["tasks"]) == {"prompts", "quiz"} and found["data"]["dropped"] == {"duplicate": 2}
    assert max(row["samples"][0]["tokens"] for row in saved) == 5
    assert found["metrics"]["pass_rate"] == fmean(row["samples"][0]["stopped"] for row in saved)


def test_a_reward_model_scores_each_answer_as_stock_transformers_does(herder, base, jsonl):
    reward = load_reward_model(find_model(base), "cpu", trained=False)
    save_model(reward.model, reward.format.tokenizer, Path("rm"), "rm")
    found = herder("eval", base, "--task", jsonl("a.jsonl", PROMPTS), "--reward", "rm", "--out", "out", *SHORT)
    dialogs = [row["prompt"] + reply(row["samples"][0]["text"]) for row in read_jsonl("out/answers.jsonl")]
    rewards = [reward.model(torch.tensor([reward.format.whole(dialog)])).logits.item() for dialog in dialogs]
    assert found["metrics"]["reward"] == found["tasks"]["prompts"]["reward"] == pytest.approx(fmean(rewards), abs=1e-4)


@pytest.mark.slow
def test_two_ranks_give_the_scores_of_one(herder, base, jsonl):
    command = ["eval", base, "--task", jsonl("quiz.jsonl", QUESTIONS)]
    one, two = (herder(*command, "--out", n, "--set", f"engine.ranks={n}")["tasks"]["quiz"]["nll"] for n in (1, 2))
    assert one == pytest.approx(two, 1e-5)


@pytest.mark.parametrize(
    ("rows", "options", "told"),
    [
        ([*QUESTIONS[:2], QUESTIONS[2] | {"gold": 3}], [], 'task.jsonl, line 3: "gold"'),
        ([{"title": "a"}], [], "This row has: title"),
        (PROMPTS, [], "--rule, --reward or --judge"),
        (QUESTIONS, ["--rule", "math"], "No task has plain prompts"),
        (QUESTIONS, ["--shots", 9], "only 8 other"),
        (QUESTIONS, ["--shots", "many"], "eval.shots"),
    ],
)
def test_a_mistake_is_one_message(herder, base, jsonl, rows, options, told):
    herder("eval", base, "--task", jsonl("task.jsonl", rows), *options, fails=told)
