import json
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, LlamaForCausalLM

from herder.cli.main import main
from herder.core.errors import UserError
from herder.core.inputs import find_tokens
from herder.core.jsonl import read_jsonl
from herder.core.recipe.load import load_recipe
from herder.core.recipe.pretrain import Shape
from herder.core.storage import write_json
from herder.core.tokens import token_dtype, write_index
from herder.core.workspace import Workspace
from herder.flows.recipe import pretraining
from herder.models.pretrain.llama import llama_config, summed_loss
from herder.models.pretrain.loop import Stage
from herder.models.pretrain.state import State
from herder.pipelines.tokens.stages import weigh_mix

SHAPE = {"layers": 2, "width": 32, "ffn": 64, "heads": 4, "kv_heads": 2}
RAMP = [{"batch_tokens": 64, "length": 16}, {"after": 640, "batch_tokens": 128, "length": 32}]
SETTINGS = {
    "model": SHAPE,
    "optimizer": {"peak_rate": 0.01},
    "initial": {"tokens": 4480, "ramp": RAMP},
    "long_context": {"tokens": 512, "lengths": [64, 128]},
    "annealing": {"tokens": 768, "checkpoints": 3},
}


@pytest.fixture
def train(tmp_path, tokenizer_folder):
    """Pretrain on documents that count upwards."""
    chance, folder = np.random.default_rng(0), tmp_path / "tokens"
    shutil.copytree(tokenizer_folder, folder / "tokenizer")
    documents = [np.arange(start, start + chance.integers(3, 20)) for start in chance.integers(0, 20, 400)]
    write_index(folder / "0.idx", np.array(list(map(len, documents))), token_dtype(400))
    pq.write_table(pa.table({"domain": ["code", "general"] * 200, "lot": chance.random(400)}), folder / "0.parquet")

    def run(name, *overrides, apart=0):
        np.concatenate([own + n % 2 * apart for n, own in enumerate(documents)]).astype("<u2").tofile(folder / "0.bin")
        recipe = load_recipe(
            None, [{"pretrain": SETTINGS, "mix": {"validation": 0.1}}, "engine.device=cpu", *overrides]
        )
        workspace, tokens = Workspace(tmp_path / name, recipe.engine), find_tokens(folder)
        return pretraining(workspace, recipe, tokens, weigh_mix(workspace, recipe.mix, tokens))

    return run


def weights(stage):
    return load_file(stage.path / "model" / "model.safetensors")


def test_packed_documents_have_the_loss_that_they_have_alone():
    torch.manual_seed(0)
    model = LlamaForCausalLM(llama_config(Shape(**SHAPE), 50, 64))
    for parameter in model.parameters():
        parameter.data *= 8
    documents = [torch.randint(50, (length,)) for length in (5, 1, 9, 6)]
    positions = torch.cat([torch.arange(len(document)) for document in documents])
    alone = sum(model(ids[None], labels=ids[None]).loss * (len(ids) - 1) for ids in documents if len(ids) > 1)
    torch.testing.assert_close(summed_loss(model, torch.cat(documents)[None], positions[None]), alone)


@pytest.mark.parametrize(
    ("size", "published"), [("8b", 8_030_261_248), ("70b", 70_553_706_496), ("405b", 405_853_388_800)]
)
def test_the_presets_have_as_many_parameters_as_the_real_models(size, published):
    shape = load_recipe(f"llama3-{size}").pretrain.model
    with torch.device("meta"):
        assert (
            shape.parameters(128_256)
            == LlamaForCausalLM(llama_config(shape, 128_256, 8192)).num_parameters()
            == published
        )


def test_three_stages_end_in_the_average_of_the_annealing_checkpoints(train, monkeypatch):
    taken, usual = [], State.add_to_average

    def keep(state):
        taken.append((state.place.step, state.parameters["lm_head.weight"].detach().clone()))
        usual(state)

    monkeypatch.setattr(State, "add_to_average", keep)
    done = train("a")
    log = read_jsonl(*(stage.path / "log.jsonl" for stage in done))
    assert [entry["length"] for entry in log] == [16] * 10 + [32] * 30 + [64] * 2 + [128] * 8
    assert [step for step, _ in taken] == [46, 48, 50]
    torch.testing.assert_close(weights(done[-1])["lm_head.weight"], torch.stack([head for _, head in taken]).mean(0))
    assert max(done[-1].metrics["validation_loss"].values()) < log[0]["loss"] / 2
    config = AutoModelForCausalLM.from_pretrained(done[-1].model.path).config
    rope = config.rope_parameters
    assert (config.max_position_embeddings, rope["rope_type"], rope["original_max_position_embeddings"]) == (
        128,
        "llama3",
        32,
    )


def test_a_resumed_run_equals_an_unbroken_one(train, monkeypatch):
    whole, crashes, usual, steps = train("whole"), [5, 23, 42, 47], Stage.step, []

    def step(stage, state, *batch):
        if state.place.step in crashes:
            crashes.remove(state.place.step)
            raise KeyboardInterrupt
        steps.append(state.place.step)
        return usual(stage, state, *batch)

    monkeypatch.setattr(Stage, "step", step)
    while crashes:
        with pytest.raises(KeyboardInterrupt):
            train("broken", "engine.checkpoint_seconds=0")
    resumed = train("broken")
    assert steps == list(range(50))
    torch.testing.assert_close(weights(resumed[-1]), weights(whole[-1]), atol=0, rtol=0)
    assert [stage.metrics for stage in resumed] == [stage.metrics for stage in whole]


def test_the_size_of_micro_batches_does_not_change_a_step(train):
    logs = [read_jsonl(train(f"w{n}", f"engine.micro_batch_tokens={n}")[0].path / "log.jsonl") for n in (1, 8192)]
    assert [e["gradient_norm"] for e in logs[0][:5]] == pytest.approx(
        [e["gradient_norm"] for e in logs[1][:5]], rel=1e-4
    )


def test_a_change_to_annealing_keeps_the_earlier_stages(train):
    one, other = train("a"), train("a", "mix.annealing={code: 1}")
    assert [a.key == b.key for a, b in zip(one, other, strict=True)] == [True, True, False]


def test_each_phase_trains_on_its_own_mix(train, monkeypatch):
    seen, usual = [], Stage.step
    monkeypatch.setattr(Stage, "step", lambda *own: seen.append(set((own[3] >= 100).ravel().tolist())) or usual(*own))
    changes = "mix.changes=[{after: 1280, weights: {general: 1}}]"
    train("a", "mix.weights={code: 1}", changes, "mix.long_context={code: 1}", "mix.annealing={general: 1}", apart=100)
    assert seen == [{False}] * 15 + [{True}] * 25 + [{False}] * 4 + [{True}] * 6


def test_a_mix_that_holds_only_weights_by_domain_is_still_trained_on(train, tmp_path, capsys):
    stage = train("a", "mix.weights={code: 3, general: 1}", "mix.max_epochs=9")[-1]
    stored = {
        "format": 1,
        "stage": "mix",
        "version": 1,
        "config": {"weights": {"code": 3, "general": 1}, "validation": 0.1},
    }
    write_json(tmp_path / "mix" / "manifest.json", stored)
    options = [f"--set=pretrain={json.dumps(SETTINGS)}", "--set=mix.max_epochs=9", "--device=cpu", "--json"]
    folders = [f"--{name}={tmp_path / own}" for name, own in (("mix", "mix"), ("workspace", "a"), ("out", "out"))]
    assert main(["pretrain", str(tmp_path / "tokens"), *folders, *options]) == 0
    assert json.loads(capsys.readouterr().out)["key"] == stage.key


def test_a_budget_past_the_epoch_limit_is_refused_with_the_largest_that_fits(train):
    with pytest.raises(
        UserError, match=r"This mix allows [\d,]+ tokens in all, and the stages of pretrain ask for 5,760"
    ):
        train("a", "mix.max_epochs=1")
