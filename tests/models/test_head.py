"""A reward model of which only the head is fitted."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from sklearn.linear_model import LogisticRegression
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification, AutoTokenizer

from herder.core.dialogs import RANKS
from herder.core.inputs import find_model
from herder.core.jsonl import read_jsonl
from herder.core.recipe.training import Ranking
from herder.models.folders import start_reward_model
from herder.models.posttrain import states
from herder.models.posttrain.head import fit_head
from herder.models.posttrain.logistic import best_of, fit_path
from herder.models.posttrain.reward import Reward

HEAD = "--set=posttrain.reward.fit_head=only"


def peer_fit(differences, penalty):
    """Each pair stands both ways round, which doubles the sum of the losses."""
    peer = LogisticRegression(alpha=2 * penalty * len(differences), fit_intercept=False, tol=1e-10, max_iter=9999)
    return peer.fit(np.concatenate([differences, -differences]), np.repeat([1, 0], len(differences))).coef_[0]


@pytest.fixture
def head_job(job):
    return lambda *given, **named: job(Reward, *given, **named)._replace(config=Ranking(fit_head="only"))


@pytest.fixture
def every_pair(rankings):
    """One more prompt has its four answers ranked in six rows."""
    prompt, answers = [{"role": "user", "content": "A fruit?"}], ["1. apple", "1. apple 2", "1. pea", "zinc"]
    replies = [[{"role": "assistant", "content": text}] for text in answers]
    pairs = [(better, worse) for number, better in enumerate(replies, 1) for worse in replies[number:]]
    return rankings + [{"prompt": prompt, "chosen": better, "rejected": worse} for better, worse in pairs]


def test_weights_and_folds_equal_scikit_learns():
    chance = np.random.default_rng(0)
    plain = chance.normal(size=(300, 20))
    plain *= np.sign(plain[:, :3].sum(1) + 2 * chance.normal(size=300))[:, None]
    differences, groups = plain * np.geomspace(0.01, 100, 20), np.arange(300) // 4
    path = fit_path(torch.tensor(differences, dtype=torch.float32), torch.tensor(groups))
    scale = np.sqrt((differences**2).mean(0))
    for fit in path:
        assert fit.weights.numpy() * scale == pytest.approx(peer_fit(differences / scale, fit.penalty), abs=1e-3)
    best, margins = best_of(path), np.zeros(300)
    for out in (groups % 5 == fold for fold in range(5)):
        margins[out] = differences[out] / scale @ peer_fit(differences[~out] / scale, best.penalty)
    assert best.fold_loss == pytest.approx(np.logaddexp(0, -margins).mean(), abs=1e-4)
    assert best.fold_accuracy == pytest.approx((margins > 0).mean(), abs=0.004)
    assert best is path[-3]


def test_a_prompts_own_pairs_do_not_vouch_for_each_other():
    noise = torch.randn(60, 200, generator=torch.Generator().manual_seed(0))
    best = best_of(fit_path(noise.repeat_interleave(5, 0), torch.arange(300) // 5))
    assert best.fold_accuracy < 0.7


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("llama", {}),
        ("gemma2", {"head_dim": 8, "sliding_window": 4}),
        ("qwen3", {"head_dim": 8, "use_sliding_window": True, "sliding_window": 4, "max_window_layers": 1}),
    ],
)
def test_the_saved_model_is_the_lower_layers_with_the_best_head_for_stock_transformers(
    head_job, make_base, every_pair, hardware, family, settings
):
    base = make_base(family, num_hidden_layers=3, **settings)
    run = head_job(model=base, rows=every_pair, validate=True)._replace(checks=every_pair[4:])
    metrics = fit_head(run, replace(hardware, micro_batch_tokens=30))["metrics"]
    folder = run.draft.path / "model"
    model, tokenizer = AutoModelForSequenceClassification.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    whole = AutoModelForCausalLM.from_pretrained(base).model.layers
    assert metrics["layers"] == 2
    torch.testing.assert_close(model.model.layers.state_dict(), whole[:2].state_dict(), atol=0, rtol=0)

    @torch.no_grad()
    def pairs_of(rows):
        for row in rows:
            dialogs = [row["prompt"] + row[rank] for rank in RANKS if rank in row]
            ids = [torch.tensor([own]) for own in tokenizer.apply_chat_template(dialogs, return_dict=False)]
            read = [torch.cat([model(own).logits[0], model.model(own)[0][0, -1]]) for own in ids]
            yield from ((better - worse).numpy() for n, better in enumerate(read, 1) for worse in read[n:])

    differences = np.array(list(pairs_of(every_pair)), float)[:, 1:]
    scale = np.sqrt((differences**2).mean(0))
    expected = peer_fit(differences / scale, metrics["penalty"])
    assert model.score.weight[0].detach().numpy() * scale == pytest.approx(expected, abs=0.02 * abs(expected).max())
    margins = np.array(list(pairs_of(run.checks)))[:, 0]
    assert metrics["accuracy"] == pytest.approx((margins > 0).mean()) and metrics["accuracy"] > 0.8
    assert metrics["validation_loss"] == pytest.approx(np.logaddexp(0, -margins).mean(), abs=1e-4)
    assert start_reward_model(find_model(folder), 0.5).model.config.num_hidden_layers == 2


def test_an_answer_in_many_pairs_is_read_once(policy, every_pair):
    joined = states.join_rankings(policy.format, every_pair[-6:], 256, None)
    assert [len(tree.responses) for tree in joined.trees] == [4]
    assert joined.answers == [0, 1, 0, 2, 0, 3, 1, 2, 1, 3, 2, 3]


@pytest.mark.parametrize("ranks", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_a_stopped_fit_goes_on_from_the_parts_that_it_has(head_job, hardware, monkeypatch, ranks):
    monkeypatch.setattr(states, "PART_TOKENS", 150)
    whole, broken, usual, calls = head_job("whole"), head_job("broken"), states.measure_trees, []
    expected = fit_head(whole, hardware)

    def stop_in_the_third_part(*given):
        calls.append(given)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return usual(*given)

    monkeypatch.setattr(states, "measure_trees", stop_in_the_third_part)
    with pytest.raises(KeyboardInterrupt):
        fit_head(broken, hardware)
    kept = {file: file.stat().st_mtime_ns for file in broken.draft.scratch.iterdir()}
    assert fit_head(broken, replace(hardware, ranks=ranks))["metrics"] == pytest.approx(expected["metrics"], abs=1e-3)
    assert len(kept) == 2 and kept == {file: file.stat().st_mtime_ns for file in kept}
    found, wanted = (load_file(run.draft.path / "model/model.safetensors") for run in (broken, whole))
    torch.testing.assert_close(found, wanted, atol=1e-2 * (ranks - 1), rtol=0)


def test_tensorboard_gets_the_fit(head_job, hardware):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    metrics = fit_head(run := head_job(validate=True), replace(hardware, report_to=["tensorboard"]))["metrics"]
    logs = events.EventAccumulator(str(run.draft.path / "logs")).Reload()
    losses = [entry["loss"] for entry in read_jsonl(run.draft.path / "log.jsonl")]
    assert [event.value for event in logs.Scalars("train/loss")] == pytest.approx(losses)
    assert [event.value for event in logs.Scalars("eval/accuracy")] == [metrics["accuracy"]]


def test_the_command_counts_rows_and_is_keyed_only_by_what_matters(herder, base, rankings, jsonl, tmp_path):
    tied, same = rankings[0] | {"strength": "tie"}, rankings[1] | {"rejected": rankings[1]["chosen"]}
    given = ["reward", "--model", base, "--data", jsonl("pairs.jsonl", [*rankings, tied, same]), "--workspace", "work"]
    first = herder(*given, "--out", "first", HEAD)
    assert first["counts"]["kept"] == 7 and first["counts"]["read"] + sum(first["data"]["dropped"].values()) == 9
    assert herder(*given, "--out", "second", HEAD, "--set=posttrain.reward.learning_rate=0.1")["key"] == first["key"]
    tuned = herder(*given[:2], "first", *given[3:], "--out", "tuned", "--set=posttrain.reward.learning_rate=1e-9")
    assert not {"fit_head", "head_depth"} & set(tuned["config"])
    assert tuned["metrics"]["loss"] == pytest.approx(first["metrics"]["loss"], abs=1e-3)
    assert json.loads((tmp_path / "tuned/model/config.json").read_text())["num_hidden_layers"] == 1
    both = [*given, "--set=posttrain.reward={fit_head: first, learning_rate: 0.01}", "--out", "both"]
    apart = [*given[:2], "first", *given[3:], "--set=posttrain.reward.learning_rate=0.01", "--out", "apart"]
    assert herder(*both)["metrics"] == herder(*apart)["metrics"]
    weights = [(tmp_path / name / "model/model.safetensors").read_bytes() for name in ("both", "apart", "first")]
    assert weights[0] == weights[1] != weights[2]
    lonely = jsonl("one.jsonl", [rankings[0], rankings[6]])
    herder("reward", "--model", base, "--data", lonely, "--out", "none", HEAD, fails="have one prompt")
