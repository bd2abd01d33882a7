import copy
from dataclasses import replace
from itertools import combinations

import pytest
import torch
from datasets import Dataset
from torch.nn.functional import logsigmoid
from transformers import AutoModelForSequenceClassification, AutoTokenizer
from trl import DPOConfig, DPOTrainer

from herder.core.artifacts import Draft
from herder.core.dialogs import RANKS
from herder.core.errors import UserError
from herder.core.inputs import find_model
from herder.core.recipe import posttrain as settings
from herder.models.folders import load_reward_model
from herder.models.posttrain.dpo import Dpo, train_dpo
from herder.models.posttrain.encoding import encode_dialogs, encode_rankings
from herder.models.posttrain.reward import Reward, train_reward
from herder.models.posttrain.scoring import reward_answers
from herder.models.posttrain.sft import Sft, train_sft
from herder.models.posttrain.trainer import Supervisor

CUTS = pytest.mark.parametrize("micro_batch_tokens", [8192, 1])


def step(trainer):
    trainer.current_gradient_accumulation_steps = 1
    return trainer.training_step(trainer.model, {"trees": list(range(len(trainer.trees)))})


def assert_same_step(trainer, plain_model, plain_loss):
    plain_loss.backward()
    torch.testing.assert_close(step(trainer), plain_loss.detach(), atol=1e-5, rtol=1e-5)
    for ours, theirs in zip(trainer.model.parameters(), plain_model.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad, atol=2e-5, rtol=1e-4)


def nudge(model):
    torch.manual_seed(1)
    for parameter in model.parameters():
        parameter.data += 0.02 * torch.randn_like(parameter)


def ranked(row):
    return [row[rank] for rank in RANKS if rank in row]


def dialogs_of(rankings):
    return [{"messages": row["prompt"] + row["chosen"]} for row in rankings]


@CUTS
def test_sft_is_the_mean_nll_of_every_reply(policy, rankings, hardware, plain_log_probs, tmp_path, micro_batch_tokens):
    plain, rows = copy.deepcopy(policy.model), dialogs_of(rankings)
    trees = encode_dialogs(policy.format, rows, 256).trees
    trainer = Sft(
        policy, trees, settings.Training(), 0, replace(hardware, micro_batch_tokens=micro_batch_tokens), tmp_path
    )
    replies = [(row["messages"][:n], [m]) for row in rows for n, m in enumerate(row["messages"]) if n % 2]
    assert_same_step(
        trainer, plain, -torch.cat([plain_log_probs(plain, policy.format.tokenizer, *r) for r in replies]).mean()
    )


@CUTS
def test_the_reward_loss_is_logistic_over_every_pair(base, rankings, hardware, tmp_path, micro_batch_tokens):
    loaded = load_reward_model(find_model(base), "cpu", trained=False)
    plain, trees = copy.deepcopy(loaded.model), encode_rankings(loaded.format, rankings, 256, "better").trees
    trainer = Reward(
        loaded, trees, settings.Ranking(), 0, replace(hardware, micro_batch_tokens=micro_batch_tokens), tmp_path
    )

    def score(dialog):
        return plain(**loaded.format.tokenizer.apply_chat_template(dialog, return_tensors="pt")).logits[0, 0]

    margins = [
        score(row["prompt"] + a) - score(row["prompt"] + b) for row in rankings for a, b in combinations(ranked(row), 2)
    ]
    assert len(margins) == 9
    assert_same_step(trainer, plain, -logsigmoid(torch.stack(margins)).mean())


@CUTS
def test_dpo_masks_formatting_and_adds_a_fifth_of_the_nll(
    policy, rankings, hardware, plain_log_probs, tmp_path, micro_batch_tokens
):
    reference, plain = copy.deepcopy(policy.model), copy.deepcopy(policy.model)
    trees = encode_rankings(policy.format, rankings, 256, "better").trees
    trainer = Dpo(policy, trees, settings.Dpo(), 0, replace(hardware, micro_batch_tokens=micro_batch_tokens), tmp_path)
    nudge(trainer.model)
    nudge(plain)
    terms = []
    for row in rankings:
        for pair in combinations(ranked(row), 2):
            (won, lost), (won_before, lost_before) = (
                [plain_log_probs(model, policy.format.tokenizer, row["prompt"], reply) for reply in pair]
                for model in (plain, reference)
            )
            margin = (won - won_before)[:-1].sum() - (lost - lost_before)[:-1].sum()
            terms.append(-logsigmoid(0.1 * margin) - 0.2 * won.mean())
    assert_same_step(trainer, plain, torch.stack(terms).mean())


def test_plain_dpo_equals_stock_trl(policy, rankings, hardware, tmp_path):
    del rankings[2]["edited"]
    arguments = DPOConfig(str(tmp_path), use_cpu=True, bf16=False, report_to="none", activation_checkpointing=False)
    models, tokenizer = [copy.deepcopy(policy.model) for _ in range(2)], policy.format.tokenizer
    stock = DPOTrainer(*models, arguments, train_dataset=Dataset.from_list(rankings), processing_class=tokenizer)
    nudge(stock.model)
    loss = stock.compute_loss(stock.model, stock.data_collator(list(stock.train_dataset)))
    trees = encode_rankings(policy.format, rankings, 256, "better").trees
    trainer = Dpo(policy, trees, settings.Dpo(nll_weight=0, mask_formatting=False), 0, hardware, tmp_path)
    nudge(trainer.model)
    assert_same_step(trainer, stock.model, loss)


def draft_in(folder):
    Draft(folder).scratch.mkdir(parents=True, exist_ok=True)
    return Draft(folder)


def test_a_saved_reward_model_scores_the_same_in_stock_transformers(base, rankings, hardware, tmp_path):
    config = settings.Ranking(steps=20, learning_rate=1e-2)
    outcome = train_reward(draft_in(tmp_path), find_model(base), rankings, rankings, config, 0, hardware)
    assert outcome["metrics"]["accuracy"] == 1
    ours = reward_answers(find_model(tmp_path), rankings, list(map(ranked, rankings)), hardware)
    model, tokenizer = (
        kind.from_pretrained(tmp_path / "model") for kind in (AutoModelForSequenceClassification, AutoTokenizer)
    )
    dialogs = [row["prompt"] + reply for row in rankings for reply in ranked(row)]
    stock = model(**tokenizer.apply_chat_template(dialogs, padding=True, return_tensors="pt")).logits[:, 0]
    assert [score for own in ours for score in own] == pytest.approx(stock.tolist(), abs=1e-4)


@pytest.mark.parametrize("train", [train_sft, train_reward, train_dpo])
def test_a_resumed_trainer_equals_an_unbroken_one(train, base, rankings, hardware, tmp_path, monkeypatch):
    rows, config = dialogs_of(rankings) if train is train_sft else rankings, settings.Dpo(steps=11, batch_size=2)

    def run(name, seconds):
        outcome = train(
            draft_in(tmp_path / name),
            find_model(base),
            rows,
            [],
            config,
            0,
            replace(hardware, checkpoint_seconds=seconds),
        )
        return outcome, (tmp_path / name / "model" / "model.safetensors").read_bytes()

    steps, usual = [], Supervisor.on_save

    def crash_while_saving(self, args, state, control, **_):
        steps.append(state.global_step)
        if steps == [1, 2, 3, 4, 5, 6, 7]:
            (self.folder / "checkpoint-7" / "optimizer.pt").write_bytes(b"torn")
            raise KeyboardInterrupt
        usual(self, args, state, control)

    monkeypatch.setattr(Supervisor, "on_save", crash_while_saving)
    with pytest.raises(KeyboardInterrupt):
        run("broken", 0)
    assert run("broken", 0) == run("whole", 600)
    assert steps[7:] == [7, 8, 9, 10]


def test_a_loss_that_is_not_finite_stops_training(policy, rankings, hardware, tmp_path):
    policy.model.lm_head.weight.data[0] = torch.nan
    trainer = Sft(
        policy,
        encode_dialogs(policy.format, dialogs_of(rankings), 256).trees,
        settings.Training(),
        0,
        hardware,
        tmp_path,
    )
    with pytest.raises(UserError, match="nan at step 1"):
        trainer.fit()


def test_a_single_step_changes_the_model(policy, rankings, hardware, tmp_path):
    before = policy.model.lm_head.weight.detach().clone()
    trees = encode_dialogs(policy.format, dialogs_of(rankings), 256).trees
    assert Sft(policy, trees, settings.Training(), 0, hardware, tmp_path).fit()["steps"] == 1
    assert not torch.equal(policy.model.lm_head.weight, before)
