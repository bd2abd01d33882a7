"""Losses and gradients, against formulas on plain forward passes and against stock TRL."""

import copy
from dataclasses import replace
from itertools import combinations

import pytest
import torch
import trl
from datasets import Dataset
from torch.nn.functional import logsigmoid

from herder.core.dialogs import RANKS
from herder.core.errors import UserError
from herder.models.posttrain.dpo import Dpo
from herder.models.posttrain.reward import Reward
from herder.models.posttrain.sft import Sft
from herder.models.posttrain.training import prepare_trainer

PLAIN_DPO = {"nll_weight": 0, "mask_formatting": False}


@pytest.fixture(
    params=[("llama", {}, 8192), ("llama", {}, 1), ("mistral", {"sliding_window": 9}, 150), ("qwen2", {}, 150)],
    ids=lambda case: f"{case[0]}-{case[2]}",
)
def trainer_for(request, make_base, job, hardware):
    family, shape, tokens = request.param
    model, cut = make_base(family, **shape), replace(hardware, micro_batch_tokens=tokens)
    return lambda kind: prepare_trainer(kind, job(kind, model=model), cut)


def plain_copy(trainer):
    model = trainer.job.start
    plain = type(trainer).load(model).model
    plain.load_state_dict(trainer.model.state_dict())
    return plain


def assert_same_step(trainer, plain_model, plain_loss):
    plain_loss.backward()
    metrics = trainer.run(range(len(trainer.trees)), learn=True)
    assert metrics["loss"] == pytest.approx(plain_loss.item(), abs=1e-5)
    for ours, theirs in zip(trainer.model.parameters(), plain_model.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad, atol=1e-5, rtol=1e-5)
    return metrics


def nudge(model):
    torch.manual_seed(1)
    for parameter in model.parameters():
        parameter.data += 0.02 * torch.randn_like(parameter)


def pairs_of(rows):
    return [(row["prompt"], *pair) for row in rows for pair in combinations([row[r] for r in RANKS if r in row], 2)]


def test_sft_is_the_mean_nll_of_every_reply(trainer_for, plain_log_probs):
    plain = plain_copy(trainer := trainer_for(Sft))
    dialogs = [row["messages"] for row in trainer.job.rows]
    replies = [(dialog[:turn], [dialog[turn]]) for dialog in dialogs for turn in range(1, len(dialog), 2)]
    log_probs = [plain_log_probs(plain, trainer.processing_class, *reply) for reply in replies]
    assert_same_step(trainer, plain, -torch.cat(log_probs).mean())


def test_the_reward_loss_is_logistic_over_every_pair(trainer_for, rankings):
    plain = plain_copy(trainer := trainer_for(Reward))

    def score(dialog):
        return plain(**trainer.processing_class.apply_chat_template(dialog, return_tensors="pt")).logits[0, 0]

    margins = [score(prompt + better) - score(prompt + worse) for prompt, better, worse in pairs_of(rankings)]
    assert len(margins) == 9
    assert_same_step(trainer, plain, -logsigmoid(torch.stack(margins)).mean())


def dpo_formula(plain_log_probs, policy, reference, tokenizer, rankings):
    terms = []
    for prompt, *pair in pairs_of(rankings):
        (won, lost), (won_before, lost_before) = (
            [plain_log_probs(model, tokenizer, prompt, reply) for reply in pair] for model in (policy, reference)
        )
        margin = (won - won_before)[:-1].sum() - (lost - lost_before)[:-1].sum()
        terms.append(-logsigmoid(0.1 * margin) - 0.2 * won.mean())
    return torch.stack(terms).mean()


def test_dpo_masks_formatting_and_adds_a_fifth_of_the_nll(trainer_for, rankings, plain_log_probs):
    reference = plain_copy(trainer := trainer_for(Dpo))
    nudge(trainer.model)
    plain = plain_copy(trainer)
    assert_same_step(trainer, plain, dpo_formula(plain_log_probs, plain, reference, trainer.processing_class, rankings))


def test_a_moving_reference_is_the_average_of_past_policies(job, hardware, rankings, plain_log_probs):
    reference = plain_copy(trainer := prepare_trainer(Dpo, job(Dpo, reference_decay=0.75), hardware))
    for _ in range(2):
        trainer.model.zero_grad()
        nudge(trainer.model)
        plain = plain_copy(trainer)
        for old, new in zip(reference.parameters(), plain.parameters(), strict=True):
            old.data = 0.75 * old.data + 0.25 * new.data
        loss = dpo_formula(plain_log_probs, plain, reference, trainer.processing_class, rankings)
        assert_same_step(trainer, plain, loss)


@pytest.mark.parametrize(
    ("kind", "settings", "options"),
    [
        (Sft, {}, {}),
        (Reward, {}, {}),
        (Reward, {}, {"center_rewards_coefficient": 0.1}),
        (Dpo, PLAIN_DPO, {}),
        (Dpo, PLAIN_DPO, {"loss_type": ["sigmoid_norm", "robust"], "label_smoothing": 0.1}),
    ],
)
def test_losses_gradients_and_metrics_equal_stock_trls(kind, settings, options, job, hardware, rankings, tmp_path):
    del rankings[2]["edited"]
    rows = [{"prompt": row["prompt"], "completion": row["chosen"]} for row in rankings] if kind is Sft else rankings
    reported = replace(hardware, report_to=["tensorboard"])
    trainer = prepare_trainer(kind, job(kind, rows=rows, trl=options, **settings), reported)
    models = [plain := plain_copy(trainer), *[copy.deepcopy(plain)] * (kind is Dpo)]
    arguments = kind.arguments(tmp_path, use_cpu=True, bf16=False, activation_checkpointing=False, **options)
    stock_kind = {Sft: trl.SFTTrainer, Reward: trl.RewardTrainer, Dpo: trl.DPOTrainer}[kind]
    data = {"train_dataset": Dataset.from_list(rows), "processing_class": trainer.processing_class}
    stock = stock_kind(*models, args=arguments, **data)
    nudge(plain)
    nudge(trainer.model)
    loss = stock.compute_loss(plain.train(), stock.data_collator(list(stock.train_dataset)))
    metrics = assert_same_step(trainer, plain, loss)
    theirs = {name: value for name, [value] in stock._metrics["train"].items() if name != "num_tokens"}
    assert {name: metrics[name] for name in theirs} == pytest.approx(theirs, rel=1e-4, abs=1e-5)


def test_recomputed_activations_give_the_same_gradients(job, hardware):
    kept, recomputed = (prepare_trainer(Sft, job(Sft), hardware) for _ in range(2))
    recomputed.model.activation_checkpointing_enable()
    for trainer in (kept, recomputed):
        trainer.run(range(7), learn=True)
    torch.testing.assert_close(*([w.grad for w in trainer.weights] for trainer in (kept, recomputed)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"adam_beta": 0.9}, 'Did you mean "adam_beta'),
        ({"learning_rate": 0.1}, "Set the stage's own learning_rate"),
        ({"sync_ref_model": True}, "Set dpo.reference_decay"),
        ({"padding_free": True}, "no effect"),
        ({"loss_type": ["sigmoid", "aot"]}, "cannot be aot"),
        ({"loss_type": "sigmod"}, "sigmod"),
        ({"lr_scheduler_type": "wavy"}, "wavy"),
        ({"eval_strategy": "epoch"}, "need held-out rows"),
    ],
)
def test_an_option_of_trls_that_would_not_work_is_refused(job, hardware, options, message):
    with pytest.raises(UserError, match=message):
        prepare_trainer(Dpo, job(Dpo, trl=options), hardware)
