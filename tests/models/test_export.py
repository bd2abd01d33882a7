import json

import pytest
import torch
from huggingface_hub import ModelCard
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM

from herder.core.example import task
from herder.core.jsonl import read_jsonl
from herder.models.export.fp8 import Fp8Linear, quantize, quantize_rows

IDS = torch.arange(20, 60)[None]


@pytest.fixture(scope="module")
def deep(make_base):
    return make_base(num_hidden_layers=4)


def test_an_adapter_is_merged_into_a_model_with_its_logits(herder, base, tmp_path):
    torch.manual_seed(0)
    settings = LoraConfig(target_modules="all-linear", init_lora_weights=False, task_type="CAUSAL_LM")
    adapted = get_peft_model(AutoModelForCausalLM.from_pretrained(base), settings).eval()
    adapted.save_pretrained("adapter")
    herder("export", "adapter", "--out", "merged")
    merged = AutoModelForCausalLM.from_pretrained("merged/model")
    torch.testing.assert_close(merged(IDS).logits, adapted(IDS).logits, atol=1e-4, rtol=0)
    assert (merged(IDS).logits - AutoModelForCausalLM.from_pretrained(base)(IDS).logits).abs().max() > 0.1
    assert str(tmp_path.parent) not in (tmp_path / "merged/model/README.md").read_text()
    herder("export", "merged", "--out", "merged", fails="their own input")
    herder("export", base, "--base", base, "--out", "other", fails="--base is for an adapter")
    herder("export", base, "--fp8", "--out", "other", fails="this model has none")


def test_rows_have_scales_of_their_own_and_the_cap_saves_small_activations():
    rows = torch.tensor([[1.0, -0.5, 0.3], [1e6, 1.0, 0.01]])
    rounded, scale = quantize_rows(rows)
    assert scale[:, 0].tolist() == pytest.approx([1 / 448, 1e6 / 448])
    torch.testing.assert_close(rounded[0].float() * scale[0], rows[0], rtol=2**-4, atol=0)
    assert rounded[1, 1].float() == 0
    rounded, scale = quantize_rows(rows, 1200)
    assert (rounded[1].float() * scale[1]).tolist()[:2] == pytest.approx([1200, 1], rel=2**-4)


def test_fp8_touches_inner_feed_forward_layers_only_and_transformers_loads_it(herder, deep, jsonl):
    herder("export", deep, "--fp8", "--out", "fp8")
    stored = load_file("fp8/model/model.safetensors")
    assert {name for name, weight in stored.items() if weight.dtype == torch.float8_e4m3fn} == {
        f"model.layers.{layer}.mlp.{name}_proj.weight" for layer in (1, 2) for name in ("gate", "up", "down")
    }
    own = AutoModelForCausalLM.from_pretrained(deep)
    before = own(IDS).logits
    quantize(own, "compressed-tensors")
    stock = AutoModelForCausalLM.from_pretrained("fp8/model", dtype=torch.float32)(IDS).logits
    # The check of reward scores runs on our arithmetic, so that must be the loaded model's.
    assert (stock - own(IDS).logits).abs().median() < 1e-4 < 1e-2 < (stock - before).abs().median() < 0.3
    row = {"context": "Name some", "continuation": "fruits"}
    nll = herder("eval", "fp8", "--task", jsonl("cloze.jsonl", [row]), "--out", "scores")["tasks"]["cloze"]["nll"]
    assert nll == pytest.approx(herder("eval", deep, "--task", "cloze.jsonl")["tasks"]["cloze"]["nll"], rel=0.1)
    herder("export", "fp8", "--fp8", "--out", "again", fails="already quantized")


def test_the_fbgemm_format_fills_transformers_own_layers(herder, deep, monkeypatch):
    herder("export", deep, "--fp8", "--set", "export.fp8_format=fbgemm", "--out", "fp8")
    # Its kernels need an H100. Loading does not.
    quantizer = "transformers.quantizers.quantizer_fbgemm_fp8.FbgemmFp8HfQuantizer"
    monkeypatch.setattr(f"{quantizer}.validate_environment", lambda *_, **__: None)
    monkeypatch.setattr("transformers.integrations.fbgemm_fp8.get_quantize_fp8_per_row", lambda: None)
    stock, report = AutoModelForCausalLM.from_pretrained("fp8/model", output_loading_info=True)
    assert not any(report.values())
    layer = stock.model.layers[1].mlp.up_proj
    expected = Fp8Linear(AutoModelForCausalLM.from_pretrained(deep).model.layers[1].mlp.up_proj, None)
    assert layer.input_scale_ub == 1200 and torch.equal(layer.weight_scale, expected.weight_scale)


def test_the_card_leads_back_through_separate_commands_to_the_data(herder, deep, jsonl, tmp_path):
    dialogs = task.dialogs()[:16]
    pairs = jsonl(
        "<pairs>.jsonl", [{"prompt": r["prompt"], "chosen": r["completion"], "rejected": "No"} for r in dialogs]
    )
    herder("sft", "--model", deep, "--data", jsonl("seed.jsonl", dialogs), "--out", "tuned")
    herder("dpo", "--model", "tuned", "--data", pairs, "--out", "aligned")
    herder("reward", "--model", deep, "--data", pairs, "--out", "rm")
    check = ["--fp8", "--reward", "rm", "--prompts", pairs, "--set=posttrain.sampling.max_new_tokens=8"]
    exported = herder("export", "aligned", *check, "--out", "shipped")
    steps = ["given", "dialogs", "SFT", "given", "preferences", "DPO", "given"]
    assert [entry["step"] for entry in exported["lineage"]] == steps
    card = ModelCard.load("shipped/model/README.md")
    assert "seed.jsonl" in card.text and r"\<pairs\>.jsonl" in card.text and card.data.tags == ["herder"]
    assert str(tmp_path.parent) not in card.text + json.dumps(exported)
    rescored = herder("score", "--model", "rm", "--data", "shipped/comparison.jsonl", "--out", "scores")
    for number, side in enumerate(("before", "after")):
        rewards = [row["samples"][number]["reward"] for row in read_jsonl("scores/scores.jsonl")]
        assert exported["metrics"]["rewards"][side]["mean"] == pytest.approx(sum(rewards) / 16, abs=1e-5)
    assert rescored["counts"]["kept"] == 16 > exported["metrics"]["rewards"]["same_answer"]
