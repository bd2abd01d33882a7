import json
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification, AutoTokenizer

from herder.core.batches import rows_of
from herder.core.dialogs import prompt_identity
from herder.core.errors import UserError
from herder.core.example import task
from herder.core.jsonl import read_jsonl, write_jsonl
from herder.core.recipe.load import load_recipe
from herder.core.workspace import DryRun, Workspace
from herder.flows.posttrain.notices import notices
from herder.flows.recipe import follow_recipe
from herder.flows.summary import summarise

DECODING = {"max_new_tokens": 24}
RULES = "def long(row, response): return response.count('.') / 3\ndef never(row, response): return 0"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rounds")
    pairs = [{"prompt": row["prompt"], "chosen": row["completion"], "rejected": "No."} for row in task.dialogs()]
    write_jsonl(folder / "pairs.jsonl", pairs[:80])
    write_jsonl(folder / "more.jsonl", pairs[:90])
    (folder / "rules.py").write_text(RULES)
    return folder


@pytest.fixture(scope="module")
def rounds(folder, base):
    """Run with these changes. The tests share a workspace, and so whatever steps they have in common."""
    usual = {
        "model": str(base),
        "rounds": 1,
        "preferences": {"files": str(folder / "pairs.jsonl"), **DECODING},
        "reward": {"steps": 3, "batch_size": 8},
        "sampling": {"k": 4, "prompts_per_round": 12, **DECODING},
        "sft": {"steps": 30, "learning_rate": 0.01, "batch_size": 16},
        "dpo": {"steps": 3, "learning_rate": 0.002, "batch_size": 8},
        "evaluation": {"prompts": 8, **DECODING},
    }

    def run(kind=Workspace, **changes):
        recipe = load_recipe(None, [{"posttrain": usual}, {"posttrain": changes}])
        with kind(folder / "workspace", recipe.engine) as workspace:
            return follow_recipe(workspace, recipe)

    return run


def step(result, title):
    return next((visit.artifact for visit in result.visits if visit.title == title), None)


def table(result):
    return summarise(result)["post_training"]["rounds"]


def test_pairs_alone_give_seed_dialogs_batches_and_splits_that_share_no_prompt(rounds):
    result = rounds(rounds=2)
    prompts = step(result, "data · prompts")
    validation, test = ({*map(prompt_identity, rows_of([prompts], side))} for side in ("validation", "test"))
    seeds = rows_of([step(result, "data · seed dialogs")], "dialogs")
    first, second = (rows_of([step(result, f"round {n} · preferences")], "preferences") for n in (1, 2))
    picks = rows_of(result.post_training.all_of("samples"), "dialogs")
    assert len(validation) == len(test) == 8 and not validation & test and picks
    assert not (validation | test) & set(map(prompt_identity, [*seeds, *first, *second, *picks]))
    assert len(seeds) == 64 and all(row["completion"][0]["content"].startswith("1. ") for row in seeds)
    assert len({*map(prompt_identity, first + second)}) == 20
    assert [row["counts"]["reward"]["kept"] for row in table(result)[1:]] == [10, 20]
    assert [row["counts"]["dpo"]["kept"] for row in table(result)[1:]] == [10, 10]
    files = {name for entry in summarise(result)["lineage"] for name in entry.get("files", ())}
    assert files == {"pairs.jsonl"}
    assert notices(result.post_training)[0].startswith("44 of 64 pairs were in no round")


def test_kl_and_rewards_equal_those_of_stock_models(rounds):
    result = rounds()
    latest, row = result.post_training.rounds[1], table(result)[1]
    folders = {name: artifact.path / "model" for name, artifact in latest.stages.items()}
    policy, sft = (AutoModelForCausalLM.from_pretrained(folders[name]) for name in ("dpo", "sft"))
    reward = AutoModelForSequenceClassification.from_pretrained(folders["reward"])
    tokenizer, divergences, rewards = AutoTokenizer.from_pretrained(folders["dpo"]), [], []
    for asked in rows_of([latest.evaluation], "answers"):
        dialog = [*asked["prompt"], {"role": "assistant", "content": asked["samples"][0]["text"]}]
        start = len(tokenizer.apply_chat_template(dialog[:-1], add_generation_prompt=True, return_dict=False))
        ids = torch.tensor([tokenizer.apply_chat_template(dialog, return_dict=False)])
        p, q = (torch.distributions.Categorical(logits=model(ids).logits[0, start - 1 : -1]) for model in (policy, sft))
        divergences.append(torch.distributions.kl_divergence(p, q).sum().item())
        rewards.append(reward(ids).logits.item())
    assert row["kl"] == pytest.approx(sum(divergences) / 8, rel=1e-3) and row["kl"] > 0.01
    assert row["after_dpo"]["reward"] == pytest.approx(sum(rewards) / 8, abs=1e-4)
    scored = rows_of([latest.stages["comparison"]], "rewards")
    assert [own["after_dpo"] for own in scored] == pytest.approx(rewards, abs=1e-4)
    # Of eight fair coins, seven or more fall heads in under one trial in twenty.
    assert any("from chance" in notice for notice in notices(result.post_training)) == (row["reward_accuracy"] < 7 / 8)
    measured = latest.stages["comparison"].metrics["rewards"]
    assert result.post_training.best.number == (measured["after_dpo"] > measured["best"])


def test_a_reward_that_rises_alone_is_flagged_and_its_round_does_not_win(rounds, folder):
    settings = {"by_round": {0: {"sft": {"steps": 1}}}, "reward": {"steps": 12, "learning_rate": 0.01}}
    settings |= {"skip": ["sampling", "dpo"]}
    assert not any(row["reward_without_gain"] for row in table(rounds(rule=f"{folder}/rules.py:long", **settings)))
    result = rounds(rule=f"{folder}/rules.py:never", **settings)
    rewards = result.post_training.rounds[1].stages["comparison"].metrics["rewards"]
    assert rewards["after_dpo"] > rewards["best"] and table(result)[1]["reward_without_gain"]
    assert result.post_training.best.number == 0
    assert all((folder / "workspace" / row["folder"] / "model/model.safetensors").exists() for row in table(result))


def test_stages_go_on_from_earlier_models_by_a_setting_and_the_control_takes_all_their_steps(rounds):
    result = rounds(rounds=2, reward_from="previous", sft_from="best", control=True)
    run = result.post_training
    assert step(result, "round 2 · reward model").manifest["inputs"]["model"] == run.rounds[1].reward.key
    assert step(result, "round 1 · SFT").manifest["inputs"]["model"] == run.rounds[0].policy.model.key
    ancestors = [entry for entry in summarise(result)["lineage"] if entry["step"].endswith(("SFT", "DPO"))]
    assert run.control.metrics["steps"] == sum(entry["steps"] for entry in ancestors)


def test_a_rounds_head_can_be_fitted_first_and_a_plan_names_both_steps(rounds):
    settings = {"reward": {"fit_head": "first"}, "skip": ["sampling", "sft"], "by_round": {0: {"skip": []}}}
    planned, result = rounds(DryRun, **settings), rounds(**settings)
    assert [visit.artifact.key for visit in planned.visits] == [visit.artifact.key for visit in result.visits]
    head, tuned = (step(result, f"round 1 · reward {name}") for name in ("head", "model"))
    assert tuned.manifest["inputs"]["model"] == head.model.key
    assert table(result)[1]["reward_accuracy"] == tuned.metrics["accuracy"] == 1


def test_variants_are_averaged(rounds):
    result = rounds(
        dpo={"variants": [{"beta": 0.5}, {"share": 0.5}]}, reward={"variants": [{}, {}], "average": "greedy"}
    )
    one, other = (step(result, f"round 1 · variant {n} · DPO") for n in (1, 2))
    assert (one.manifest["config"]["beta"], one.counts["kept"], other.counts["kept"]) == (0.5, 10, 5)
    assert other.manifest["config"]["learning_rate"] == 0.002 and other.counts["dropped"] == {"not_drawn": 5}
    averaged = result.post_training.rounds[1].policy.artifact
    a, b, mean = (load_file(own.path / "model/model.safetensors") for own in (one, other, averaged))
    torch.testing.assert_close(mean, {name: (a[name] + b[name]) / 2 for name in a})
    alone = [step(result, f"round 1 · variant {n} · reward model").metrics["accuracy"] for n in (1, 2)]
    assert table(result)[1]["reward_accuracy"] >= max(alone)


def test_a_chat_model_and_a_reward_model_can_be_given_and_stages_skipped(rounds):
    earlier = rounds().post_training.rounds[1]
    result = rounds(model=earlier.policy.model.path, reward_model=earlier.reward.path, skip=["sft", "sampling"])
    run = result.post_training
    assert [set(own.stages) for own in run.rounds] == [set(), {"preferences", "dpo", "comparison"}]
    assert run.rounds[1].stages["dpo"].manifest["inputs"]["model"] == run.rounds[0].policy.model.key
    assert rows_of([run.rounds[0].evaluation], "answers") == rows_of([earlier.evaluation], "answers")
    assert table(result)[1]["reward_accuracy"] is None
    with pytest.raises(UserError, match="has no chat template"):
        rounds(skip="sft")


def test_a_round_takes_its_own_settings_and_files_and_leaves_earlier_rounds_cached(rounds, folder, tmp_path):
    rounds()
    more = str(folder / "more.jsonl")
    result = rounds(rounds=2, by_round={"2-": {"prompts": more, "preferences": {"files": more}, "skip": "dpo"}})
    assert all(visit.cached for visit in result.visits if visit.title.startswith(("round 0", "round 1")))
    assert [(row["pairs"], "dpo" in row["counts"]) for row in table(result)[1:]] == [(10, True), (74, False)]
    assert result.post_training.data.rounds[2].prompts.counts == {"read": 90, "kept": 74, "dropped": {"held_out": 16}}
    (recipe := tmp_path / "r.yaml").write_text(
        "posttrain:\n  sft: {steps: 5}\n  by_round: {2-3: {sft: {epochs: 2}, prompts: p}}"
    )
    config = load_recipe(recipe).posttrain
    assert [(own.sft.steps, own.sft.epochs) for own in map(config.in_round, (1, 2, 3, 4))] == [
        (5, 1),
        (5, 2),
        (5, 2),
        (5, 1),
    ]
    assert config.in_round(2).prompts == (str(tmp_path / "p"),)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"by_round": {"last": {}}}, "should be a round"),
        ({"by_round": {2: {"dpo": {"betta": 1}}}}, 'Did you mean "posttrain.by_round.2.dpo.beta"'),
        ({"dpo": {"variants": [{"beta": -1}]}}, "variants.0.beta"),
        ({"skip": "reward"}, "nothing says which model is best"),
        ({"by_round": {1: {"preferences": {"sources": {"judge": 5}}}}}, "judge.model.*in round 1"),
        ({"sampling": {"gate": True}}, "needs a verifier"),
        ({"rule": "maths"}, "should be one of"),
        ({"mix": {"seed": 1, "sampled": 1}, "by_round": {4: {"safety": "s.jsonl"}}}, "weight for safety"),
        ({"mix": {"seed": 1}}, "weight for sampled"),
        ({"by_round": {1: {"safety": "nowhere.jsonl"}}}, "nowhere.jsonl"),
    ],
)
def test_what_cannot_work_is_refused_before_any_work(rounds, changes, cause):
    with pytest.raises(UserError, match=cause):
        rounds(DryRun, **changes)


def test_prompts_that_a_verifier_cannot_check_are_named_before_any_training(rounds, jsonl):
    rows = [{"question": f"What is {n} + 1?", "answer": n + 1} for n in range(9)]
    for rule in ("math", "auto"):
        with pytest.raises(UserError, match=r"sums\.jsonl, line 10"):
            rounds(rule=rule, prompts=jsonl("sums.jsonl", [*rows, {"question": "Why?"}]))


def test_a_first_round_of_nothing_but_ties_says_so(rounds, folder):
    with pytest.raises(UserError, match=r"Round 1 has no pair .* 6 tied"):
        rounds(rule=f"{folder}/rules.py:never", preferences={"sources": {"rule": 6}})


def test_sampled_dialogs_are_curated_before_sft_and_the_summary_counts_them(rounds):
    result = rounds(curation={"embeddings": None})
    counts = table(result)[1]["counts"]
    picked, curated = counts["samples"]["kept"], counts["sampled · curation"]
    assert curated["read"] == picked and 0 < curated["kept"] <= -(-picked // 4)
    assert counts["sft"]["read"] == 64 + curated["kept"]


def test_a_gate_lets_through_only_what_passes(rounds, folder):
    result = rounds(rule=f"{folder}/rules.py:long", sampling={"gate": True, "k": 2})
    samples = step(result, "round 1 · rejection sampling")
    rows = read_jsonl(samples.path / "samples.jsonl")
    passing = [[s for s in row["samples"] if s["stopped"] and s["text"].count(".") >= 3] for row in rows]
    expected = [max(own, key=lambda sample: sample["reward"])["text"] for own in passing if own]
    assert [row["completion"][0]["content"] for row in rows_of([samples], "dialogs")] == expected != []
    assert samples.counts["dropped"]["failed_check"]


def test_files_a_rule_a_judge_and_a_teacher_join_in_one_round(rounds, folder, model_server):
    def answer(body):
        text = body["messages"][0]["content"]
        said = "1. fig"
        if "<first_answer>" in text:
            first, second = (text.split(f"<{n}_answer>")[1].split("</")[0] for n in ("first", "second"))
            said = f"Label: {'first' if len(first) <= len(second) else 'second'}"
        return 200, {"choices": [{"message": {"content": said}, "finish_reason": "stop"}]}

    served = {"model": "big", "server": {"url": model_server(answer)[0]}}
    result = rounds(
        rule=f"{folder}/rules.py:long",
        judge=served,
        preferences={"sources": {"files": 5, "rule": 10, "judge": 20}, "k": 2},
        synthetic=[served | {"files": str(folder / "more.jsonl")}],
        mix={"seed": 2, "sampled": 0, "synthetic": 1},
    )
    judged, ruled = (
        rows_of([step(result, f"round 1 · {who} · preferences")], "preferences") for who in ("judge", "rule")
    )
    assert all(len(row["chosen"][0]["content"]) < len(row["rejected"][0]["content"]) for row in judged)
    assert all(row["chosen"][0]["content"].count(".") >= 1 for row in ruled) and judged and ruled
    joined = step(result, "round 1 · all preferences")
    assert joined.metrics["pairs"] == {"files": 5, "the model big": len(judged), "the rule rules.py:long": len(ruled)}
    assert joined.counts["read"] == 35 and table(result)[1]["counts"]["dpo"]["read"] == joined.counts["kept"]
    assert step(result, "round 1 · SFT mix").metrics["dialogs"] == {"seed": 92, "synthetic": 46, "sampled": 0}
    assert str(Path.home()) not in json.dumps(summarise(result))
