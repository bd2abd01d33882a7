"""Whole stages in one process."""

import json
import os
import signal
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from transformers import AutoModelForCausalLM, AutoTokenizer

from herder.cli.main import main
from herder.core.errors import UserError
from herder.core.inputs import find_model
from herder.core.jsonl import read_jsonl
from herder.core.mix import Mixture
from herder.core.storage import read_json, write_json
from herder.models.parallel.layout import Degrees
from herder.models.pretrain import checkpoints, export, gate, loop
from herder.models.pretrain.endings import Diverged
from herder.models.pretrain.learner import Learner
from herder.models.pretrain.stages import anneal, validate
from herder.models.pretrain.state import State

SHORT = ["pretrain.initial.tokens=640", "pretrain.long_context=null", "pretrain.annealing=null"]
TIMED = {"tokens_per_second", "mfu", "seconds_left"}


def weights(stage):
    return load_file(stage.path / "model" / "model.safetensors")


def log_of(*stages):
    return read_jsonl(*(stage.path / "log.jsonl" for stage in stages))


def untimed(*stages):
    return [{name: value for name, value in entry.items() if name not in TIMED} for entry in log_of(*stages)]


@pytest.fixture
def before_step(monkeypatch):
    usual = loop.Stage.step

    def watch(call):
        monkeypatch.setattr(loop.Stage, "step", lambda stage, *own: call(stage, *own) or usual(stage, *own))

    return watch


def test_three_stages_end_in_the_average_of_the_annealing_checkpoints(counting, whole, monkeypatch):
    taken, usual = [], State.update

    def keep(state, *own):
        usual(state, *own)
        taken.append(state.weights["lm_head.weight"].detach().clone())

    monkeypatch.setattr(State, "update", keep)
    done = counting.train("whole", "mix.annealing={code: 1}")
    assert [one.key == other.key for one, other in zip(whole, done, strict=True)] == [True, True, False]
    log = log_of(*done)
    assert [entry["length"] for entry in log] == [16] * 10 + [32] * 30 + [64] * 2 + [128] * 8
    assert [entry["learning_rate"] for entry in log[-6:]] == pytest.approx([n / 6000 for n in range(6, 0, -1)])
    torch.testing.assert_close(weights(done[-1])["lm_head.weight"], torch.stack(taken[1::2]).mean(0))
    assert max(done[-1].metrics["validation_loss"].values()) < log[0]["loss"] / 2
    config = AutoModelForCausalLM.from_pretrained(done[-1].model.path).config
    rope = config.rope_parameters
    assert (config.max_position_embeddings, rope["rope_type"]) == (128, "llama3")
    assert rope["original_max_position_embeddings"] == 32


def test_steps_are_those_of_a_plain_loop_with_torchs_adamw(counting, base, before_step):
    batches, model = [], AutoModelForCausalLM.from_pretrained(base)
    before_step(lambda _, rows, *__: batches.append(rows))
    [stage] = counting.train("plain", *SHORT, f"pretrain.start={base}", "engine.micro_batch_tokens=48")
    groups = [[own for own in model.parameters() if own.ndim == ndim] for ndim in (1, 2)]
    optimizer = torch.optim.AdamW([{"params": groups[0], "weight_decay": 0}, {"params": groups[1]}], weight_decay=0.1)
    for rows, entry in zip(batches, log_of(stage), strict=True):
        tokens, positions, targets = (torch.tensor(array) for array in rows)
        logits = model(tokens, position_ids=positions, use_cache=False).logits
        loss = torch.nn.functional.cross_entropy(logits.transpose(1, 2), targets, ignore_index=-1)
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        for group in optimizer.param_groups:
            group.update(lr=entry["learning_rate"], betas=(0.9, 0.95))
        optimizer.step()
        optimizer.zero_grad()
        assert [entry["loss"], entry["gradient_norm"]] == pytest.approx([loss.item(), norm.item()], rel=1e-4)
    torch.testing.assert_close(weights(stage), model.state_dict(), atol=2e-4, rtol=0)


def test_the_validation_loss_is_that_of_the_saved_model_in_stock_transformers(counting, whole):
    workspace, _, tokens, mix = counting.open("whole")
    model, streams = (
        AutoModelForCausalLM.from_pretrained(whole[-1].model.path),
        Mixture(mix.path, tokens.path).validation(),
    )
    expected = {}
    for group, stream in streams.items():
        total = count = 0
        for start in range(0, stream.size - 32, 32):
            ids, positions = stream.read(start, 33)
            for document in np.split(ids.astype(int), np.flatnonzero(positions == 0)):
                if len(document) > 1:
                    total += model(own := torch.tensor(document)[None], labels=own).loss.item() * (len(document) - 1)
                    count += len(document) - 1
        expected[group] = total / count
    assert whole[-1].metrics["validation_loss"] == pytest.approx(expected, rel=1e-5)
    mean = np.average(list(expected.values()), weights=[stream.size for stream in streams.values()])
    measured = validate(workspace, whole[-1].model, tokens, mix, 32, 10_000).metrics
    assert measured["mean_validation_loss"] == whole[-1].metrics["mean_validation_loss"] == pytest.approx(mean)


def test_a_run_that_is_stopped_and_killed_equals_an_unbroken_one(counting, whole, before_step):
    ends, steps = {5: "stop", 23: "kill", 41: "stop", 42: "kill", 47: "stop"}, []

    def end(stage, *_):
        steps.append(stage.place.step)
        if (how := ends.pop(stage.place.step, None)) == "kill":
            raise KeyboardInterrupt
        if how:
            os.kill(os.getpid(), signal.SIGTERM)

    before_step(end)
    while ends:
        killing = next(iter(ends.values())) == "kill"
        with pytest.raises(KeyboardInterrupt if killing else SystemExit) as ending:
            counting.train("broken", f"engine.checkpoint_seconds={0 if killing else 600}")
        assert killing or ending.value.code == 143
        if steps[-1] == 23:
            older, newest = counting.checkpoints("broken")
            assert (older.name, newest.name) == ("step-21", "step-22")
            os.truncate(next(newest.glob("*.safetensors")), 100)
    resumed = counting.train("broken")
    assert [step for step in range(50) if steps.count(step) > 1] == [5, 21, 22, 23, 41, 42, 47]
    torch.testing.assert_close(weights(resumed[-1]), weights(whole[-1]), atol=0, rtol=0)
    assert [stage.metrics for stage in resumed] == [stage.metrics for stage in whole]
    assert untimed(*resumed) == untimed(*whole)
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_a_signal_after_the_last_step_keeps_the_stage_and_begins_no_other(counting, monkeypatch):
    monkeypatch.setattr(loop, "export", lambda *own: os.kill(os.getpid(), signal.SIGTERM) or export.export(*own))
    with pytest.raises(SystemExit, match="SIGTERM"):
        counting.train("late", "pretrain.initial.tokens=128")
    assert [own.suffix for own in (counting.folder / "late").glob("artifacts/pretrain/*/")] == [""]


def test_training_goes_on_while_a_checkpoint_is_written(counting, before_step, monkeypatch):
    writer, moved_on, seen = checkpoints.dcp.HuggingFaceStorageWriter, threading.Event(), {}
    usual = writer.write_data
    monkeypatch.setattr(writer, "write_data", lambda *own: moved_on.wait(20) and usual(*own))

    def watch(stage, *_):
        seen[stage.place.step] = stage.state.weights["lm_head.weight"].detach().clone()
        stage.hardware = replace(stage.hardware, checkpoint_seconds=0 if stage.place.step == 2 else 600)
        if stage.place.step == 6:
            moved_on.set()
            raise KeyboardInterrupt

    before_step(watch)
    with pytest.raises(KeyboardInterrupt):
        counting.train("slow", *SHORT)
    [folder] = counting.checkpoints("slow")
    assert torch.equal(load_file(next(folder.glob("*.safetensors")))["lm_head.weight"], seen[2])
    assert not torch.equal(seen[2], seen[6])


def test_weights_whose_loss_is_not_finite_reach_no_checkpoint(counting, before_step):
    def spoil(stage, *_):
        if stage.place.step == 4:
            stage.state.weights["model.norm.weight"].data *= 3e38

    before_step(spoil)
    with pytest.raises(Diverged, match=r"step 5 is (nan|inf).*pretrain.start can go on from \S+step-3"):
        counting.train("diverged", *SHORT, "engine.checkpoint_seconds=0", "engine.keep_checkpoints=1")
    [folder] = counting.checkpoints("diverged")
    before_step(lambda *_: None)
    [stage] = counting.train("diverged", *SHORT, f"pretrain.start={folder}")
    assert stage.metrics["first_loss"] < 5.8 < np.log(416)


def test_a_last_step_that_overflows_makes_no_model(counting):
    with pytest.raises(Diverged, match="not finite"):
        rates = "pretrain.optimizer={peak_rate: 1e39, final_rate: 1}"
        counting.train("overflow", *SHORT, "pretrain.initial.tokens=64", rates)


def test_a_gate_ends_a_length_when_it_passes_and_is_reported_when_its_budget_is_spent(counting, whole, monkeypatch):
    found = iter([0.5, 1, 0, 0, 1, 0.9])
    monkeypatch.setattr(gate, "needle_accuracy", lambda *_: next(found))
    budget = "pretrain.long_context={tokens: 2048, gate: {checks: 4, loss_tolerance: 1}}"
    usual = loop.HeldOut.measure
    # The first two are the loss to recover and that at the first gate. Then it is lost.
    factors = iter([1, 1, 3, 1, 1, 1, 1])

    def measure(*own):
        return (measured := usual(*own)) | {"mean_validation_loss": measured["mean_validation_loss"] * next(factors)}

    monkeypatch.setattr(loop.HeldOut, "measure", measure)
    with pytest.raises(UserError, match="The gate at 128 tokens failed within its budget: 90% of the needles"):
        counting.train("whole", budget, "pretrain.long_context.gate.required=true")
    _, long, annealing = counting.train("whole", budget)
    assert [(own["length"], own["steps"], own["passed"]) for own in long.metrics["gates"]] == [
        (64, 4, True),
        (128, 8, False),
    ]
    assert long.metrics["gates"][0]["allowed_loss"] == pytest.approx(2 * whole[0].metrics["mean_validation_loss"])
    assert (long.metrics["tokens"], long.metrics["steps"]) == (12 * 128, 12)
    assert [entry["learning_rate"] for entry in log_of(annealing)] == pytest.approx([n / 6000 for n in range(6, 0, -1)])


def test_the_gate_finds_the_needles_that_greedy_decoding_does(base, hardware, monkeypatch):
    model, tokenizer = AutoModelForCausalLM.from_pretrained(base), AutoTokenizer.from_pretrained(base)
    cases = gate.needles(tokenizer, 200, 5)
    for number in (0, 3, 4):
        context, answer, _ = cases[number]
        said = model.generate(torch.tensor([context]), min_new_tokens=len(answer), max_new_tokens=len(answer))
        answer[:] = said[0, len(context) :].tolist()
    cases[4].answer[-1] += 1
    monkeypatch.setattr(gate, "needles", lambda *_: cases)
    checkpoints.read_tensors(base, (learner := Learner(model.config, Degrees(), hardware)).weights)
    assert gate.needle_accuracy(learner, tokenizer, 200, 5) == 0.4


def test_each_phase_trains_on_its_own_mix(apart, before_step):
    seen = []
    before_step(lambda _, rows, *__: seen.append(set((rows.tokens >= 100).ravel().tolist())))
    changes = "mix.changes=[{after: 1280, weights: {general: 1}}]"
    apart.train("a", "mix.weights={code: 1}", changes, "mix.long_context={code: 1}", "mix.annealing={general: 1}")
    assert seen == [{False}] * 15 + [{True}] * 25 + [{False}] * 4 + [{True}] * 6


def test_a_stage_can_be_annealed_on_other_tokens_and_a_model_with_no_stage(counting, whole, apart):
    workspace, recipe, tokens, mix = apart.open("a")
    assert log_of(anneal(workspace, recipe.pretrain, whole[0], tokens, mix))[0]["step"] == 41
    start = [f"pretrain.start={whole[0].path}", "pretrain.initial.tokens=0", "pretrain.long_context=null"]
    [stage] = counting.train("alone", *start)
    assert [entry["learning_rate"] for entry in log_of(stage)] == pytest.approx([n / 600 for n in range(6, 0, -1)])
    assert stage.metrics["first_loss"] < whole[0].metrics["first_loss"] / 2


def test_a_tied_bf16_checkpoint_keeps_its_length_and_is_saved_in_several_files(counting, make_base, monkeypatch):
    start = make_base(tie_word_embeddings=True, head_dim=16, vocab_size=420)
    save_file({k: v.bfloat16() for k, v in load_file(start / "model.safetensors").items()}, start / "model.safetensors")
    monkeypatch.setattr(export, "FILE_BYTES", 60_000)
    settings = [f"pretrain.start={start}", "pretrain.initial.tokens=0", "pretrain.annealing=null"]
    [stage] = counting.train("tied", *settings, "pretrain.optimizer.peak_rate=1e-9")
    assert len(list(stage.path.glob("model/*.safetensors"))) > 2
    before, after = (AutoModelForCausalLM.from_pretrained(own, dtype="float32") for own in (start, stage.model.path))
    ids = torch.arange(200)[None]
    torch.testing.assert_close(after(ids).logits, before(ids).logits, atol=1e-4, rtol=0)
    assert (after.config.max_position_embeddings, stage.metrics["parameters"]) == (256, before.num_parameters())


def test_a_start_that_cannot_be_used_is_refused(counting, make_base):
    other, cut, narrow = make_base(), make_base(), make_base()
    tokenizer = read_json(other / "tokenizer.json")
    tokenizer["model"]["vocab"] |= {"a": tokenizer["model"]["vocab"]["b"], "b": tokenizer["model"]["vocab"]["a"]}
    write_json(other / "tokenizer.json", tokenizer)
    os.truncate(cut / "model.safetensors", 9000)
    write_json(narrow / "config.json", read_json(narrow / "config.json") | {"intermediate_size": 48})
    causes = {make_base("qwen2"): 'type "qwen2"', other: "tokens are not those of", cut: "loaded", narrow: "mismatch"}
    for start, cause in causes.items():
        with pytest.raises(UserError, match=cause):
            counting.train("refused", *SHORT, f"pretrain.start={start}")


def test_the_command_logs_to_the_terminal_the_file_and_the_tracker(counting, capsys):
    settings = ["engine.report_to=tensorboard", "engine.peak_teraflops=0.001", "pretrain.validation.every=4"]
    assert main(counting.command("logged", *SHORT, *settings, "pretrain={model: null, size: 20K}")) == 0
    shown, out = capsys.readouterr().err, counting.folder / "logged-out"
    assert all(word in shown for word in ("validation loss", "code", "gradient norm", "tokens/s", "MFU", "left"))
    log, board = read_jsonl(out / "logs" / "initial.jsonl"), EventAccumulator(str(out / "logs")).Reload()
    assert [entry["step"] for entry in log if "validation_loss" in entry] == [4, 8, 10]
    assert [event.value for event in board.Scalars("train/loss")] == pytest.approx([entry["loss"] for entry in log])
    assert board.Scalars("eval/loss/code")[-1].value == pytest.approx(log[-1]["validation_loss"]["code"])
    assert {"train/grad_norm", "train/mfu", "train/tokens_per_second", "train/seconds_left"} < {
        *board.Tags()["scalars"]
    }
    model = AutoModelForCausalLM.from_pretrained(out / "model")
    assert model.num_parameters(exclude_embeddings=True) - model.lm_head.weight.numel() == pytest.approx(
        20_000, rel=0.03
    )
    products = 6 * (model.num_parameters() - model.lm_head.weight.numel())
    assert log[5]["mfu"] == pytest.approx(log[5]["tokens_per_second"] * products / 1e9, rel=0.03)
    assert log[0]["seconds_left"] > log[-1]["seconds_left"] == 0
    assert AutoTokenizer.from_pretrained(out / "model").chat_template is None


def test_a_mix_that_holds_only_weights_by_domain_is_still_trained_on(counting, tmp_path, capsys):
    [stage] = counting.train("weighed", *SHORT, "mix.weights={code: 3, general: 1}")
    config = {"weights": {"code": 3, "general": 1}, "validation": 0.1}
    write_json(tmp_path / "manifest.json", {"format": 1, "stage": "mix", "version": 1, "config": config})
    assert main([*counting.command("weighed", *SHORT), f"--mix={tmp_path}", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["key"] == stage.key


def test_a_budget_past_the_epoch_limit_is_refused_with_the_largest_that_fits(counting):
    with pytest.raises(UserError, match=r"allows [\d,]+ tokens in all, and the stages of pretrain ask for 5,760"):
        counting.train("whole", "mix.max_epochs=1")


def test_training_needs_no_compiler_unless_it_is_told_to_compile(counting, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(UserError, match="takes a compiler"):
        counting.train("compiler", *SHORT, "engine.compile=true")
    assert Path(find_model(counting.train("compiler", *SHORT)[0].path).path, "model.safetensors").exists()
