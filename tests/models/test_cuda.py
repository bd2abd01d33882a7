"""A GPU's kernels, against the CPU's. These run only where there is one."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from herder.core.inputs import find_model
from herder.core.recipe.training import Decoding
from herder.models.attention import Call
from herder.models.folders import load_policy
from herder.models.hardware import Hardware
from herder.models.posttrain.dpo import Dpo
from herder.models.posttrain.reward import Reward
from herder.models.posttrain.sft import Sft
from herder.models.posttrain.training import prepare_trainer, train
from herder.models.sampler import generate
from herder.models.sampling.batch import Request
from herder.models.sampling.cache import Pool, Step

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(params=[None, 9], ids=["full", "window"])
def model(request, make_base):
    return make_base("mistral", sliding_window=request.param, head_dim=32)


@pytest.mark.parametrize("kind", [Sft, Reward, Dpo])
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("bf16", 0.15)])
def test_gradients_equal_the_cpus(kind, precision, tolerance, model, job, hardware):
    found = []
    for own in (hardware, replace(hardware, device="cuda", precision=precision)):
        trainer = prepare_trainer(kind, job(kind, own.device, model=model), own)
        loss = trainer.run(range(7), learn=True)["loss"]
        found.append((loss, torch.cat([weight.grad.flatten().cpu() for weight in trainer.weights])))
    (expected, gradient), (loss, on_gpu) = found
    assert loss == pytest.approx(expected, rel=tolerance / 3)
    assert (on_gpu - gradient).norm() < tolerance * gradient.norm()


@pytest.mark.parametrize("kind", [Sft, Reward, Dpo])
@pytest.mark.parametrize("settings", [{}, {"lora": {}, "reference_decay": 0.9}])
def test_bf16_learns_with_activations_recomputed(kind, settings, job, hardware):
    own = replace(hardware, device="cuda", precision="bf16", activation_checkpointing=True, checkpoint_seconds=0)
    run = job(kind, validate=True, steps=20, learning_rate=1e-2, **settings)
    metrics = train(kind, run, replace(own, report_to=["tensorboard"]))["metrics"]
    assert metrics["validation_loss"] < 4 if kind is Sft else metrics["accuracy"] > 0.75


@pytest.mark.parametrize("window", [None, 4, 40])
def test_a_flash_step_reads_only_its_own_spans(window):
    spans = np.array(
        [(500, 300, 0, 7), (500, 300, 50, 7), (100, 1, 900, 1), *[(200, 33, 300 + 30 * n, 20) for n in range(3)]]
    )
    query, keys, values = (torch.randn(*shape, 64, device="cuda").bfloat16() for shape in ((6, 8), (901, 2), (901, 2)))
    keys[801:900] = values[801:900] = values[7:50] = torch.nan
    call = Call(query, keys, values, 0.125, window, 0)
    flash, gathered = (
        way(Step(Pool(901), spans, query.device), call, keys, values) for way in (Step.by_flash, Step.by_gathering)
    )
    torch.testing.assert_close(flash, gathered, atol=0.03, rtol=0.03)


@pytest.mark.parametrize(("dtype", "slack"), [(torch.float32, 1e-4), (torch.bfloat16, 0.3)])
def test_greedy_tokens_are_the_likeliest_on_the_cpu(model, dtype, slack):
    prompts, source = [[5, 80, 31], [7], list(range(30))], find_model(model)
    request = Request(prompts, 2, Decoding(temperature=0, max_new_tokens=20), [], [0])
    found = generate(load_policy(source, "cuda", dtype).model, request, Hardware("cuda", "fp32", None, 0))
    plain = load_policy(source, "cpu").model
    for prompt, samples in zip(prompts, found, strict=True):
        for ids, _ in samples:
            logits = plain(torch.tensor([prompt + ids])).logits[0, len(prompt) - 1 : -1]
            assert (logits.max(1).values - logits[range(20), ids]).max() < slack
