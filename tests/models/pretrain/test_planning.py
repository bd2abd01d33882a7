"""Sizes, layouts and memory, with no training."""

import gc
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.distributed.pipelining import Schedule1F1B, ScheduleInterleaved1F1B
from torch.utils.flop_counter import FlopCounterMode
from transformers import LlamaForCausalLM

from herder.cli.main import main
from herder.core.errors import UserError
from herder.core.recipe.load import load_recipe
from herder.core.recipe.shape import Shape, dimensions_for
from herder.flows.sizing import training_size
from herder.models.hardware import Hardware
from herder.models.parallel.footprint import Footprint
from herder.models.parallel.layout import Degrees
from herder.models.pretrain.batches import Rows, chunk_places
from herder.models.pretrain.learner import Learner
from herder.models.pretrain.llama import llama_config
from herder.models.pretrain.state import State


@pytest.mark.parametrize(
    ("size", "published"), [("8b", 8_030_261_248), ("70b", 70_553_706_496), ("405b", 405_853_388_800)]
)
def test_the_presets_have_the_real_models_parameters_and_a_size_gives_their_rate(size, published):
    preset = load_recipe(f"llama3-{size}").pretrain
    assert preset.model.parameters(128_256) == published
    sized = load_recipe(None, [f"pretrain.size={preset.model.parameters(0)}"]).pretrain
    assert sized.optimizer.peak_rate == pytest.approx(preset.optimizer.peak_rate, rel=0.07)
    assert sized.model == preset.model or size != "8b"


def test_a_size_gives_a_shape_of_that_size_and_sound_proportions():
    for size in np.geomspace(2e4, 1e12, 300):
        shape = Shape(**dimensions_for(int(size)))
        assert shape.parameters(0) == pytest.approx(size, rel=0.03) and 1.5 < shape.ffn / shape.width < 6


def test_a_size_yields_to_a_given_rate_and_never_in_silence_to_a_shape():
    config = load_recipe("quickstart", ["pretrain={size: 3M, model: null}"]).pretrain
    assert (config.model.width, config.optimizer.peak_rate) == (256, 5e-3)
    assert type(config).model_validate(config.model_dump()) == config
    with pytest.raises(UserError, match=r"size sets model\.layers"):
        load_recipe("quickstart", ["pretrain.size=3M"])


def test_flops_are_those_that_torch_counts():
    shape = Shape(layers=2, width=32, ffn=80, heads=4, kv_heads=2, head_width=16)
    model = LlamaForCausalLM._from_config(llama_config(shape, 50, 64), attn_implementation="eager")
    with FlopCounterMode(display=False) as counter:
        model(torch.zeros(1, 64, dtype=int)).logits.sum().backward()
    # Stock attention computes all 64 keys for each token, as a document of 127 has on average.
    assert counter.get_total_flops() == 64 * shape.flops_per_token(50, 127)
    assert shape.parameters(50) == model.num_parameters()


def test_chunks_and_stages_follow_the_paper():
    assert chunk_places(1, 8, 4).tolist() == [[0, 7], [1, 6], [2, 5], [3, 4]]
    assert [len(Degrees(pipeline=16).layers(stage, 126)) for stage in range(16)] == [7, *[8] * 14, 7]
    for stages in range(1, 12):
        assert [n for stage in range(stages) for n in Degrees(pipeline=stages).layers(stage, 9)] == list(range(9))


@pytest.mark.parametrize("interleave", [1, 2])
def test_the_counts_that_plan_allows_are_those_that_torch_takes(interleave):
    stages = [SimpleNamespace(num_stages=3 * interleave, group_size=3, group_rank=0)] * interleave
    for passes in range(3, 15):
        try:
            taken = ScheduleInterleaved1F1B(stages, passes) if interleave > 1 else Schedule1F1B(stages[0], passes)
        except ValueError:
            taken = None
        assert Degrees(pipeline=3, interleave=interleave).takes(passes) == bool(taken)


@pytest.mark.parametrize(
    ("parallel", "cause"),
    [
        ("{tensor: 3}", "tensor is 3, and must divide the model's kv_heads (8)"),
        ("{pipeline: 8, interleave: 5}", "40 stages, and the model has only 32"),
        ("{interleave: 2}", "takes a pipeline degree above 1"),
        ("{pipeline: 4, micro_batches: 3}", "The next count that it can is 4"),
        ("{pipeline: 4, interleave: 2, micro_batches: 9}", "The next count that it can is 10"),
        ("{pipeline: 16, data: 64, micro_batches: 16}", "a batch of 488 × 32,768 tokens gives each data rank only 8"),
        ("{data: 8, micro_batches: 100}", "micro_batches is 100"),
        ("{data: 1024}", "a batch of 977 × 4,096 tokens has too few sequences"),
        ("{data: 8, long_context: 3}", "tensor × long_context × pipeline is 3, which must divide the 8 ranks"),
        ("{context: 4096}", "takes two chunks each"),
    ],
)
def test_plan_refuses_what_cannot_run(parallel, cause, capsys):
    assert main(["plan", "llama3-8b", f"--set=engine.parallel={parallel}"]) == 2
    assert cause in capsys.readouterr().err


def test_plan_finds_room_for_the_papers_layout_and_none_on_one_gpu(capsys):
    size = training_size(load_recipe("llama3-405b-cluster"))
    initial, long, _ = size["stages"].values()
    assert (size["ranks"], long["degrees"]["context"], long["degrees"]["data"]) == (16_384, 16, 8)
    assert initial["memory"]["state"] == pytest.approx(16 * 405.9e9 / 16_384, rel=0.05)
    assert all(stage["fits"] and 20e9 < stage["memory_bytes"] < 80e9 for stage in size["stages"].values())
    assert main(["plan", "llama3-8b"]) == 0
    assert "Too large for the 70.4 GB that a GPU may use" in capsys.readouterr().out


def test_more_ranks_than_the_machine_has_room_for_are_refused(counting):
    with pytest.raises(UserError, match="take 100,000 ranks, and this machine has room"):
        counting.train("crowded", "engine.ranks=100000")


@pytest.mark.parametrize("recompute", [False, True])
def test_the_estimate_is_near_the_memory_that_a_step_takes(recompute, threads):
    threads(1)
    shape, rows = Shape(layers=6, width=64, ffn=224, heads=4, kv_heads=1), np.zeros((8, 65), int)
    hardware = Hardware("cpu", "fp32", 512, 600, activation_checkpointing=recompute)
    gc.collect()
    with torch.profiler.profile(profile_memory=True) as profile:
        learner = Learner(llama_config(shape, 1000, 64), Degrees(), hardware)
        (state := State(learner.weights)).initialise(0, 0.02)
        for _ in range(2):
            learner.learn(Rows.of(rows, rows + np.arange(65) % 32), 8)
    changes = sorted(
        (e.start_ns(), e.nbytes()) for e in profile.profiler.kineto_results.events() if e.name() == "[memory]"
    )
    footprint = Footprint(shape, 1000, Degrees(), hardware)
    estimate = sum(footprint.bytes(footprint.cut(8, 64)).values())
    assert state.finite() and 1 <= estimate / np.cumsum([size for _, size in changes]).max() < 1.3
