"""Ranks on gloo against one process. Run as a script, this file loads the libraries once and forks them."""

import gc
import json
import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import sysconfig
import time
from itertools import pairwise
from multiprocessing.connection import wait
from pathlib import Path
from threading import get_ident

import herder.models  # noqa: F401

# isort: split
import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch import distributed
from torch.nn.functional import scaled_dot_product_attention
from transformers import LlamaForCausalLM

from herder.cli import pretrain as command
from herder.cli.main import main
from herder.core.inputs import find_model
from herder.core.jsonl import read_jsonl
from herder.core.recipe.parallel import Parallel
from herder.core.recipe.shape import Shape
from herder.models.hardware import Hardware
from herder.models.oracle.loading import load_oracle
from herder.models.parallel import launchers
from herder.models.parallel.layout import Degrees
from herder.models.parallel.mesh import local, split_like
from herder.models.pretrain import documents, lanes, loop
from herder.models.pretrain.batches import Rows
from herder.models.pretrain.checkpoints import Checkpoints, read_tensors
from herder.models.pretrain.learner import Learner
from herder.models.pretrain.llama import Part, llama_config
from herder.models.pretrain.state import State

SCRIPTS = Path(sysconfig.get_path("scripts"))
LOOPBACK = {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1), "OMP_NUM_THREADS": "1"}
TILED = {"SHORT_ROW": 0, "CPU_TILE": 16, "KEPT_KEYS": 20}
FOUR = {
    "tensor": {"tensor": 4},
    "context": {"context": 4, "flash": True},
    "pipeline": {"pipeline": 4},
    "data": {"data": 4, "micro_batch_tokens": 40, "reshard": True},
    "tensor, context": {"tensor": 2, "context": 2, "tied": True},
    "tensor, pipeline": {"tensor": 2, "pipeline": 2, "interleave": 2},
    "tensor, data": {"tensor": 2, "data": 2, "activation_checkpointing": True},
    "context, pipeline": {"context": 2, "pipeline": 2, "activation_checkpointing": True},
    "context, data": {"context": 2, "data": 2},
    "pipeline, data": {"pipeline": 2, "data": 2, "interleave": 2, "tied": True},
}
ALL = {"tensor": 2, "context": 2, "pipeline": 2, "data": 2}
SIXTEEN = {"all": ALL, "all, interleaved and tied": ALL | {"interleave": 2, "tied": True, "reshard": True}}
AS_GPUS = {"precision": "bf16", "flash": True, "activation_checkpointing": True}
BF16 = {
    "bf16": AS_GPUS | {"context": 2, "pipeline": 2},
    "compiled": AS_GPUS | {"tensor": 2, "data": 2, "compile": True},
}
GROUPS = {"four": (4, FOUR), "sixteen": (16, SIXTEEN), "bf16": (4, BF16)}


def stock(tied, rows=7, length=37):
    """No degree divides these sizes. The scores and gradients are from stock transformers, one document at a time."""
    torch.manual_seed(0)
    shape = Shape(layers=2, width=32, ffn=48, heads=8, kv_heads=4, head_width=8, tie_embeddings=tied)
    model = LlamaForCausalLM(llama_config(shape, 53, 64))
    for weight in model.parameters():
        weight.data = 8 * weight.data if weight.ndim > 1 else torch.rand_like(weight) + 0.5
    chance = np.random.default_rng(0)
    tokens, starts = chance.integers(53, size=(rows, length + 1)), chance.random((rows, length + 1)) < 0.1
    starts[0], starts[:, 0] = False, True
    positions = np.arange(length + 1) - np.maximum.accumulate(starts * np.arange(length + 1), 1)
    scores = np.zeros((2, rows))
    for row in range(rows):
        for ids in map(torch.tensor, np.split(tokens[row], np.flatnonzero(starts[row])[1:])):
            logits = model(ids[None]).logits[0, :-1]
            loss = torch.nn.functional.cross_entropy(logits, ids[1:], reduction="sum")
            (loss / (~starts).sum()).backward()
            scores[:, row] += loss.item(), (logits.argmax(-1) != ids[1:]).sum().item()
    return model, Rows.of(tokens, positions), scores


def like_flash(call, spans):
    """What FlashAttention is documented to compute for runs of queries and keys."""
    attended = []
    for queries, keys in zip(pairwise(spans.queries), pairwise(spans.keys), strict=True):
        query, key, value = call.query[slice(*queries)], call.key[slice(*keys)], call.value[slice(*keys)]
        assert 0 < len(query) <= spans.most_queries and len(key) <= spans.most_keys and query.dtype == value.dtype
        mask = torch.ones(len(query), len(key), dtype=bool).tril(len(key) - len(query))
        parts = (part.transpose(0, 1) for part in (query, key, value))
        attended.append(scaled_dot_product_attention(*parts, mask, scale=call.scale, enable_gqa=True).transpose(0, 1))
    return torch.cat(attended)


def errors(*given, flash=False, **settings):
    with pytest.MonkeyPatch.context() as patch:
        if flash:
            patch.setattr(documents, "has_flash", lambda *_: True)
            patch.setattr(documents, "by_flash", like_flash)
        return measure(*given, **settings)


def measure(reference, rank=0, device="cpu", precision="fp32", reshard=False, tied=False, **settings):
    """How far this rank is from the reference, as shares of it."""
    model, rows, scores = reference
    degrees = Degrees(**{name: settings.pop(name) for name in vars(Degrees()) if name in settings})
    settings = {"micro_batch_tokens": None, "parallel": Parallel(reshard=reshard)} | settings
    hardware = Hardware(device, precision, checkpoint_seconds=600, ranks=degrees.ranks, rank=rank, **settings)
    learner, expected = Learner(model.config, degrees, hardware), dict(model.named_parameters())
    with torch.no_grad():
        for name, weight in learner.weights.items():
            local(weight).copy_(local(split_like(weight, expected[name])))
    found = learner.score(rows)
    first, end = (len(rows.tokens) * own // degrees.data for own in (learner.mesh.data, learner.mesh.data + 1))
    loss, norm, _ = learner.learn(Rows(*(array[first:end] for array in rows)), len(rows.tokens))
    gaps = []
    for name, weight in learner.weights.items():
        gap = local(weight.grad) - local(split_like(weight, expected[name].grad))
        gaps.append(gap.norm().item() / expected[name].grad.norm().item())
    return {
        "scores": np.abs(found / scores - 1).max(),
        "loss": abs(loss * (rows.targets >= 0).sum() / scores[0].sum() - 1),
        "norm": abs(norm / torch.cat([own.grad.flatten() for own in expected.values()]).norm().item() - 1),
        "gradients": np.max(gaps),
        "held": sum(local(weight).numel() for weight in learner.weights.values()) / model.num_parameters(),
    }


def initialised(degrees, rank=0):
    """With a vocabulary of 3, some shards of the embeddings are uneven and one is empty."""
    config = llama_config(Shape(layers=1, width=8, ffn=10, heads=2, kv_heads=2), 3, 8)
    learner = Learner(config, degrees, Hardware("cpu", "fp32", None, 600, degrees.ranks, rank=rank))
    State(learner.weights).initialise(7, 1)
    return learner


def stop_at(step):
    usual = loop.Stage.step

    def signalling(stage, *own):
        if stage.place.step == step:
            os.kill(os.getpid(), signal.SIGTERM)
        return usual(stage, *own)

    return signalling


def serve(rank, ranks, layouts, references, folder, orders):
    distributed.init_process_group("gloo", store=distributed.FileStore(f"{folder}/store"), rank=rank, world_size=ranks)
    found = {name: errors(references[own.get("tied", False)], rank, **own) for name, own in layouts.items()}
    if orders:
        learner = initialised(Degrees(tensor=2, data=2), rank)
        Checkpoints(Path(folder), 1, learner.mesh, print).write(Path(folder, "uneven"), learner.weights)
        read_tensors(Path(folder, "uneven"), learner.weights)
        found["uneven"] = f"{folder}/uneven"
    launchers.current = launchers.Launch(rank, ranks, distributed.new_group())
    for step, arguments in orders:
        with pytest.MonkeyPatch.context() as patch:
            # Only one rank gets the signal, and not the first.
            patch.setattr(loop.Stage, "step", stop_at(step if rank == 2 else None))
            if rank:
                launchers.current.follow()
                continue
            patch.setattr(command, "pretrain_command", command.lead)
            try:
                found[f"exit {step}"] = main(arguments)
            except SystemExit as stopped:
                found[f"exit {step}"] = stopped.code
            launchers.current.tell(None)
    Path(folder, f"{rank}.json").write_text(json.dumps(found))


def fork_ranks(group, folder, orders):
    ranks, layouts = GROUPS[group]
    vars(documents).update(TILED)
    arguments = (ranks, layouts, {tied: stock(tied) for tied in (False, True)}, folder, json.loads(orders))
    gc.freeze()
    fork = multiprocessing.get_context("fork")
    running = [fork.Process(target=serve, args=(rank, *arguments)) for rank in range(ranks)]
    for process in running:
        process.start()
    while alive := [own.sentinel for own in running if own.is_alive()]:
        if not wait(alive, 400) or any(own.exitcode for own in running):
            for process in running:
                process.kill()
    sys.exit(any(own.exitcode for own in running))


def run_group(group, folder, orders=()):
    subprocess.run(
        [sys.executable, "-P", __file__, group, folder, json.dumps(orders)], env=os.environ | LOOPBACK, check=True
    )
    return [json.loads((folder / f"{rank}.json").read_bytes()) for rank in range(GROUPS[group][0])]


def check(found, tolerance=2e-5):
    assert all(own[name] < tolerance for own in found for name in ("scores", "loss", "norm", "gradients")), found


def check_like(stages, whole):
    """To rounding, which Adam magnifies in weights that have hardly any gradient."""
    ours, theirs = (read_jsonl(*(stage.path / "log.jsonl" for stage in own)) for own in (stages, whole))
    assert [own.key for own in stages] == [own.key for own in whole]
    for name in ("step", "tokens", "loss", "gradient_norm"):
        assert [entry[name] for entry in ours] == pytest.approx([entry[name] for entry in theirs], rel=2e-3)
    assert stages[-1].metrics["validation_loss"] == pytest.approx(whole[-1].metrics["validation_loss"], rel=1e-3)
    torch.testing.assert_close(
        *(load_file(own[-1].path / "model/model.safetensors") for own in (stages, whole)), atol=2e-3, rtol=0
    )


def stopped(counting, name, step):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(loop.Stage, "step", stop_at(step))
        counting.train(name)


@pytest.fixture(scope="module")
def four(counting, tmp_path_factory):
    """Also a run that one process began, which four ranks go on with under two layouts."""
    stopped(counting, "moved", 38)
    layouts = {39: "{tensor: 2, pipeline: 2}", 41: "{long_context: 2}"}
    orders = [(step, counting.command("moved", f"engine.parallel={own}")) for step, own in layouts.items()]
    return run_group("four", tmp_path_factory.mktemp("four"), orders)


@pytest.fixture
def tiled(monkeypatch):
    """Make these short rows take the ways of long ones."""
    for name, value in TILED.items():
        monkeypatch.setattr(documents, name, value)
    monkeypatch.setattr("herder.models.pretrain.loss.logit_rows", lambda *_: 50)


@pytest.mark.parametrize("short", [True, False])
@pytest.mark.parametrize("cores", [1, 3])
def test_one_process_matches_separate_documents_in_stock_transformers(short, cores, threads, request, monkeypatch):
    if not short:
        request.getfixturevalue("tiled")
    threads(cores)
    seen, usual = set(), Part.run
    monkeypatch.setattr(lanes, "LANE_FLOPS", 1)
    monkeypatch.setattr(Part, "run", lambda *own: seen.add((get_ident(), torch.get_num_threads())) or usual(*own))
    found = [errors(stock(short), micro_batch_tokens=50, activation_checkpointing=own) for own in (False, True)]
    check(found)
    assert found[0] == found[1] and [count for _, count in seen] == [1] * cores


@pytest.mark.parametrize(
    ("settings", "tolerance"),
    [
        ({"flash": True}, 2e-5),
        ({"precision": "bf16"}, 0.15),
        pytest.param({"compile": True}, 2e-5, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_the_settings_of_a_gpu_match_on_a_cpu(settings, tolerance, tiled):
    check([errors(stock(True), **settings)], tolerance)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("compile", [False, True])
@pytest.mark.parametrize("recompute", [False, True])
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-3), ("bf16", 0.15)])
def test_a_gpu_matches_the_cpu(precision, tolerance, recompute, compile):
    check([errors(stock(True), 0, "cuda", precision, compile=compile, activation_checkpointing=recompute)], tolerance)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("degree", [None, "tensor", "context", "data"])
def test_gpus_learn_in_bf16(counting, whole, degree):
    if degree and torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    settings = ["engine={device: cuda, checkpoint_seconds: 0}", "pretrain.long_context=null"]
    stage = counting.train(f"cuda-{degree}", *settings, *[f"engine.parallel.{degree}=2"] * bool(degree))[0]
    assert stage.metrics["validation_loss"] == pytest.approx(whole[0].metrics["validation_loss"], rel=0.1)


@pytest.mark.parametrize("layout", FOUR)
def test_each_dimension_and_each_pair_match_one_process(four, layout):
    check([rank[layout] for rank in four])
    assert max(rank[layout]["held"] for rank in four) < 0.5


def test_uneven_shards_are_saved_as_the_model_that_one_process_begins_with(four):
    expected = initialised(Degrees()).weights
    read_tensors(Path(four[0]["uneven"]), found := {name: torch.zeros_like(own) for name, own in expected.items()})
    torch.testing.assert_close(found, expected, atol=0, rtol=0)


def test_a_run_goes_on_under_other_ranks_and_the_oracle_reads_their_checkpoint(four, counting, whole):
    assert (four[0]["exit 39"], four[0]["exit 41"]) == (143, 143)
    [checkpoint] = counting.checkpoints("moved")
    assert (checkpoint.name, len(list(checkpoint.glob("*.safetensors")))) == ("step-41", 4)
    stopped(counting, "unmoved", 41)
    ids = list(range(3, 20))
    logits = [load_oracle(find_model(own))(ids) for own in (checkpoint, *counting.checkpoints("unmoved"))]
    np.testing.assert_allclose(*logits, atol=0.02)
    check_like(counting.train("moved"), whole)


@pytest.mark.slow
@pytest.mark.parametrize(("group", "tolerance"), [("sixteen", 2e-5), ("bf16", 0.15)])
def test_all_four_dimensions_and_the_settings_of_gpus_match_one_process(group, tolerance, tmp_path):
    check([own for rank in run_group(group, tmp_path) for own in rank.values()], tolerance)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def start(*words, **variables):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(list(map(str, words)), env=os.environ | LOOPBACK | variables, **pipes)


@pytest.mark.slow
def test_local_ranks_stop_on_sigterm_and_go_on_bit_for_bit(counting, threads):
    threads(1)
    settings = ["pretrain.long_context=null", "pretrain.annealing=null", "engine.parallel.data=2"]
    process = start(SCRIPTS / "herder", *counting.command("local", *settings, "engine.checkpoint_seconds=0"))
    while not counting.checkpoints("local"):
        assert process.poll() is None, process.communicate()
        time.sleep(0.01)
    process.terminate()
    assert "stopped by SIGTERM" in process.communicate()[1] and process.returncode == 143
    stages = [counting.train(name, *settings)[0] for name in ("local", "unbroken")]
    assert len(stages[0].files("state/shard")) == 2
    torch.testing.assert_close(*(load_file(own.path / "model/model.safetensors") for own in stages), atol=0, rtol=0)


@pytest.mark.slow
@pytest.mark.parametrize("launcher", ["torchrun", "srun"])
def test_a_launcher_runs_the_command_once_on_all_its_ranks(counting, whole, launcher):
    words = [SCRIPTS / "herder", *counting.command(launcher), "--json"]
    if launcher == "torchrun":
        meeting = ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
        running = [start(SCRIPTS / "torchrun", "--nproc-per-node=2", *meeting, "--no-python", *words)]
    else:  # Only Slurm's variables.
        meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port()), "SLURM_STEP_NUM_TASKS": "2"}
        running = [start(*words, SLURM_PROCID=rank, SLURM_LOCALID=rank, **meeting) for rank in "01"]
    outputs, logs = zip(*(process.communicate() for process in running), strict=True)
    assert not any(process.returncode for process in running), logs
    assert json.loads("".join(outputs))["key"] == whole[-1].key
    stages = counting.train(launcher)
    assert len(stages[0].files("state/shard")) == 2
    check_like(stages, whole)


if __name__ == "__main__":
    fork_ranks(*sys.argv[1:])
