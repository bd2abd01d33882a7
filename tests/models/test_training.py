"""Whole runs of the trainers: what they save, resuming, LoRA, ranks and memory."""

import json
from dataclasses import replace
from functools import partial

import pytest
import torch
from peft import PeftModel
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification, AutoTokenizer, LlamaConfig

from herder.core.artifacts import Source
from herder.core.dialogs import RANKS
from herder.core.errors import UserError
from herder.core.inputs import find_model
from herder.core.jsonl import read_jsonl
from herder.models.hardware import Hardware
from herder.models.memory import plan_training
from herder.models.posttrain.checkpoints import Supervisor
from herder.models.posttrain.dpo import Dpo
from herder.models.posttrain.order import shuffled_batches
from herder.models.posttrain.reward import Reward
from herder.models.posttrain.scoring import reward_answers
from herder.models.posttrain.sft import Sft
from herder.models.posttrain.training import prepare_trainer, train
from herder.models.prefix import Tree
from herder.models.ranks import spread

LORA = {"lora": {"rank": 4}}


def weights_of(job):
    return load_file(job.draft.path / "model/model.safetensors")


@pytest.fixture
def chat_model(policy, tmp_path):
    """Like SmolLM2's, its template ends with a newline, and it pads with the end of a turn."""
    tokenizer = policy.format.tokenizer
    tokenizer.chat_template = tokenizer.chat_template.replace("'<|eot_id|>'", r"'<|eot_id|>\n'")
    tokenizer.pad_token = tokenizer.eos_token
    for part in (policy.model, tokenizer):
        part.save_pretrained(tmp_path / "chat")
    return tmp_path / "chat"


@pytest.mark.parametrize(("templated", "settings"), [(False, {}), (True, {}), (False, LORA)])
def test_a_saved_reward_model_scores_the_same_in_stock_transformers(
    job, base, chat_model, rankings, hardware, templated, settings
):
    run = job(Reward, model=chat_model if templated else base, validate=True, steps=12, learning_rate=1e-2, **settings)
    metrics = train(Reward, run, hardware)["metrics"]
    assert metrics["accuracy"] == 1 > metrics["longer_wins"] > 0.5
    answers = [[row[rank] for rank in RANKS if rank in row] for row in rankings]
    ours = reward_answers(find_model(run.draft.path), rankings, answers, replace(hardware, micro_batch_tokens=40))
    model, tokenizer = (
        kind.from_pretrained(run.draft.path / "model") for kind in (AutoModelForSequenceClassification, AutoTokenizer)
    )
    dialogs = [row["prompt"] + reply for row, own in zip(rankings, answers, strict=True) for reply in own]
    stock = model(**tokenizer.apply_chat_template(dialogs, padding=True, return_tensors="pt")).logits[:, 0]
    assert [score for own in ours for score in own] == pytest.approx(stock.tolist(), abs=1e-4)
    assert all(own == sorted(own, reverse=True) for own in ours)


def test_lora_leaves_an_adapter_and_a_merged_model_that_agree(job, chat_model, hardware):
    run = job(Sft, model=chat_model, steps=3, lora={"modules": "q_proj"})
    full_rate = prepare_trainer(Sft, job(Sft, "full"), hardware).args.learning_rate
    assert train(Sft, run, hardware)["metrics"]["learning_rate"] > 5 * full_rate
    before, after = load_file(chat_model / "model.safetensors"), weights_of(run)
    assert {name.split(".")[-2] for name in before if not torch.equal(before[name], after[name])} == {"q_proj"}
    adapted = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(chat_model), run.draft.path / "adapter")
    merged, ids = AutoModelForCausalLM.from_pretrained(run.draft.path / "model"), torch.arange(20)[None]
    torch.testing.assert_close(adapted(ids).logits, merged(ids).logits, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("tied", [False, True])
def test_lora_on_a_base_model_trains_the_new_chat_tokens(job, make_base, hardware, tied):
    run = job(Sft, model=make_base(tie_word_embeddings=tied), steps=2, **LORA)
    model, format = Sft.load(run.start)
    train(Sft, run, hardware)
    tuned = AutoModelForCausalLM.from_pretrained(run.draft.path / "model")
    for table in ("get_input_embeddings", "get_output_embeddings"):
        changed = (getattr(tuned, table)().weight != getattr(model, table)().weight).any(1).nonzero()[:, 0].tolist()
        assert format.tokenizer.eos_token_id in changed and set(changed) <= set(format.taught.tokens)


def crash_while_saving(monkeypatch, step):
    """Return the list of steps at which checkpoints are saved."""
    steps, usual = [], Supervisor.on_save

    def on_save(self, args, state, control, **_):
        steps.append(state.global_step)
        if len(steps) == step:
            (self.folder / "partial/optimizer.pt").write_bytes(b"torn")
            raise KeyboardInterrupt
        usual(self, args, state, control)

    monkeypatch.setattr(Supervisor, "on_save", on_save)
    return steps


@pytest.mark.parametrize(
    ("kind", "settings"),
    [(Sft, {"lora": {"dropout": 0.3}}), (Reward, {}), (Dpo, {}), (Dpo, {"reference_decay": 0.5})],
)
def test_a_resumed_trainer_equals_an_unbroken_one(kind, settings, job, hardware, monkeypatch):
    broken, whole = (job(kind, name, validate=True, steps=9, batch_size=2, **settings) for name in ("broken", "whole"))
    steps, eager = crash_while_saving(monkeypatch, 4), replace(hardware, checkpoint_seconds=0)
    with pytest.raises(KeyboardInterrupt):
        train(kind, broken, eager)
    elsewhere = broken._replace(artifacts=broken.artifacts / "emptied")
    assert train(kind, elsewhere, eager) == train(kind, whole, hardware)
    torch.testing.assert_close(weights_of(broken), weights_of(whole), atol=0, rtol=0)
    logs = [read_jsonl(own.draft.path / "log.jsonl") for own in (broken, whole)]
    assert logs[0] == logs[1] and [entry["step"] for entry in logs[0]] == list(range(1, 10))
    assert steps == [1, 2, 3, 4, 4, 5, 6, 7, 8]


def test_a_loss_that_is_not_finite_leaves_the_last_good_checkpoint(job, hardware, monkeypatch):
    run, usual = job(Sft, steps=6), Supervisor.on_step_end

    def ruin_the_third_step(self, args, state, control, model, **_):
        if state.global_step == 3:
            model.lm_head.weight.data[0] = torch.nan
        usual(self, args, state, control)

    monkeypatch.setattr(Supervisor, "on_step_end", ruin_the_third_step)
    with pytest.raises(UserError, match=r"nan at step 4.*whole-0+2\."):
        train(Sft, run, replace(hardware, checkpoint_seconds=0))
    [kept] = run.draft.scratch.glob("whole-*")
    assert AutoModelForCausalLM.from_pretrained(kept / "model")(torch.arange(9)[None]).logits.isfinite().all()


def test_a_single_step_changes_the_model(job, policy, hardware):
    assert train(Sft, run := job(Sft), hardware)["metrics"]["steps"] == 1
    assert not torch.equal(weights_of(run)["lm_head.weight"], policy.model.lm_head.weight)


def test_variants_of_dpo_share_one_reference(job, hardware, monkeypatch):
    first = prepare_trainer(Dpo, job(Dpo), hardware)
    monkeypatch.delattr(Dpo, "measure")
    second = prepare_trainer(Dpo, job(Dpo, "other", beta=0.5, nll_weight=0, mask_formatting=False, **LORA), hardware)
    torch.testing.assert_close(first.reference, second.reference)


def test_a_run_shorter_than_an_epoch_measures_only_the_references_that_it_takes(job, hardware):
    short, whole = (prepare_trainer(Dpo, job(Dpo, str(n), steps=n, batch_size=2), hardware) for n in (2, 9))
    assert set(short.reference) == {*short.batch(0), *short.batch(1)} and len(whole.reference) == 7
    torch.testing.assert_close(short.reference, {number: whole.reference[number] for number in short.reference})


def test_tensorboard_gets_trls_metrics_and_options_reach_trl(job, hardware):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    options = {"lr_scheduler_type": "constant", "eval_strategy": "steps", "eval_steps": 2}
    run = job(Dpo, validate=True, steps=4, learning_rate=0.001, trl=options)
    train(Dpo, run, replace(hardware, report_to=["tensorboard"]))
    logs = events.EventAccumulator(str(run.draft.path / "logs")).Reload()
    names = {"loss", "rewards/margins", "rewards/accuracies", "logps/chosen", "entropy", "num_tokens", "grad_norm"}
    assert {f"train/{name}" for name in names} <= set(logs.Tags()["scalars"])
    assert [event.value for event in logs.Scalars("train/learning_rate")] == pytest.approx([0.001] * 4)
    assert [event.step for event in logs.Scalars("eval/rewards/accuracies")] == [2, 4]


# In a file of its own, since a rank cannot import this one.
TRAIN_ALL = """
from dataclasses import replace
from herder.models.posttrain.training import train

def train_all(jobs, hardware):
    return [train(kind, job, replace(hardware, sharding=sharding)) for kind, job, sharding in jobs]
"""


def test_ranks_give_what_one_process_gives(job, make_base, hardware, monkeypatch, tmp_path):
    """Plain descent, since Adam would hide a wrong scale. The last batch leaves one rank with nothing."""
    common = {"steps": 4, "batch_size": 3, "learning_rate": 0.05, "validate": True}
    common |= {"model": make_base(tie_word_embeddings=True), "trl": {"optim": "sgd", "max_grad_norm": 5.0}}
    cases = [(Sft, {}), (Reward, {}), (Dpo, {}), (Dpo, {"reference_decay": 0.5}), (Reward, LORA), (Sft, LORA)]
    cases += [(Dpo, {"reference_decay": 0.5, "trl": {}, "learning_rate": 1e-5})]
    jobs = [
        (kind, job(kind, f"{way}{number}", **common | settings)._replace(artifacts=job(kind, way).draft.path), way)
        for way in ("auto", "ddp", "fsdp")
        for number, (kind, settings) in enumerate(cases)
    ]
    # The last run is begun by one process, and finished by two.
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        crash_while_saving(patch, 2)
        train(Dpo, jobs[-1][1], replace(hardware, checkpoint_seconds=0))
    alone, pair = jobs[: len(cases)], replace(hardware, ranks=2, micro_batch_tokens=100, checkpoint_seconds=0)
    (tmp_path / "all_jobs.py").write_text(TRAIN_ALL)
    monkeypatch.syspath_prepend(tmp_path)
    from all_jobs import train_all

    expected = train_all(alone, hardware)
    found = spread(partial(train_all, jobs[len(cases) :]), Source("", ""), pair, grouped=True)[0]
    for (_, one, _), before, (_, two, _), after in zip(alone * 2, expected * 2, jobs[len(cases) :], found, strict=True):
        torch.testing.assert_close(weights_of(two), weights_of(one), atol=1e-5, rtol=1e-5)
        for name in ("loss", "validation_loss"):
            assert after["metrics"][name] == pytest.approx(before["metrics"][name], abs=1e-5)


@pytest.mark.slow
def test_a_ranks_error_is_the_users(job, hardware):
    run = job(Sft, max_length=2)
    with pytest.raises(UserError, match="7 too_long"):
        spread(partial(train, Sft, run), run.start, replace(hardware, ranks=2), grouped=True)


def test_the_longest_batch_is_tried_first():
    trees = [Tree([0] * (900 if number == 17 else number), []) for number in range(50)]
    for seed in range(5):
        batches = shuffled_batches(trees, 8, seed, 0, 7)
        assert 17 in batches[0] and sorted(number for batch in batches for number in batch) == list(range(50))


def test_a_run_that_is_out_of_memory_starts_again_with_smaller_passes(job, hardware, monkeypatch):
    def mean_loss(self, batch, numbers, usual=Sft.mean_loss):
        if batch.inputs["input_ids"].numel() > 150 or not self.model.is_activation_checkpointing:
            raise torch.OutOfMemoryError
        return usual(self, batch, numbers)

    expected, run = train(Sft, job(Sft, "roomy"), hardware), job(Sft)
    monkeypatch.setattr(Sft, "mean_loss", mean_loss)
    monkeypatch.setattr(Hardware, "capacity", 8_000_000)
    [found] = spread(partial(train, Sft, run), run.start, replace(hardware, micro_batch_tokens=None))
    assert found["metrics"] == pytest.approx(expected["metrics"])
    with pytest.raises(UserError, match="does not fit"):
        spread(partial(train, Sft, job(Sft, "hopeless")), run.start, replace(hardware, activation_checkpointing=False))


def test_the_plan_suits_the_model_and_the_gpus(base, monkeypatch):
    def plan(ranks, longest, **shape):
        config = json.loads((base / "config.json").read_text()) | shape | {"vocab_size": 128256, "head_dim": 128}
        with torch.device("meta"):
            model = AutoModelForCausalLM.from_config(LlamaConfig(**config))
        return plan_training(model, Hardware("cuda", "bf16", None, 0, ranks), longest)

    monkeypatch.setattr(Hardware, "capacity", 75 * 10**9)
    small = {"hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 16}
    large = {"hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32}
    assert plan(8, 2000, **small)[:2] == (False, False) and plan(8, 2000, **small).pass_tokens > 8000
    assert plan(8, 2000, **large)[:2] == (True, False)
    assert plan(8, 16000, **large)[:2] == (True, True)
