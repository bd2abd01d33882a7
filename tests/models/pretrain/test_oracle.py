import json
import os

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from herder.cli.main import main
from herder.core.inputs import find_model
from herder.models.oracle.llama import Cache
from herder.models.oracle.loading import load_oracle

IDS = np.random.default_rng(0).integers(400, size=100).tolist()


@torch.no_grad()
def stock_logits(folder, ids, dtype=torch.float32):
    return AutoModelForCausalLM.from_pretrained(folder, dtype=dtype)(torch.tensor([ids])).logits[0].numpy()


def check(folder, ids=IDS):
    np.testing.assert_allclose(load_oracle(find_model(folder))(ids), stock_logits(folder, ids), atol=1e-4, rtol=0)


def test_the_oracle_matches_our_models_before_and_after_rope_is_stretched(whole):
    check(whole[0].model.path)
    check(whole[-1].model.path)


def test_the_oracle_matches_a_tied_bf16_model_in_several_files(make_base, tmp_path):
    rope = {"rope_type": "llama3", "rope_theta": 100, "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4}
    folder = make_base(
        tie_word_embeddings=True, head_dim=16, rope_parameters=rope | {"original_max_position_embeddings": 64}
    )
    AutoModelForCausalLM.from_pretrained(folder, dtype=torch.bfloat16).save_pretrained(tmp_path, max_shard_size=30_000)
    check(tmp_path)


@pytest.mark.slow
def test_the_oracle_matches_smollm2():
    text = "The Llama 3 herd of models was trained on 15 trillion tokens.\n\ndef add(a, b):\n    return a + b\n" * 3
    ids = AutoTokenizer.from_pretrained(name := "HuggingFaceTB/SmolLM2-135M").encode(text)
    logits = load_oracle(find_model(name))(ids)
    np.testing.assert_allclose(logits, stock_logits(name, ids, torch.float64), atol=1e-4, rtol=0)
    # This model has activations so large that transformers in fp32 is over 1e-4 from itself in fp64.
    np.testing.assert_allclose(logits, stock_logits(name, ids), atol=2e-4, rtol=0)


def test_packed_documents_and_the_cache_give_the_logits_of_separate_passes(base):
    oracle, cache = load_oracle(find_model(base)), Cache()
    expected = np.concatenate([stock_logits(base, own) for own in (IDS[:7], IDS[7:8], IDS[8:20])])
    found = [oracle(IDS[:11], [*range(7), 0, *range(3)], cache), oracle(IDS[11:16], cache=cache)]
    found += [oracle([token], cache=cache) for token in IDS[16:20]]
    np.testing.assert_allclose(np.concatenate(found), expected, atol=1e-4, rtol=0)
    assert cache.keys["model.layers.1.self_attn"].shape == (2, 20, 8)


def test_explain_shows_the_steps_and_the_likeliest_tokens(base, capsys):
    assert main(["explain", str(base), "Name three \x1b[2J fruits", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    ids = AutoTokenizer.from_pretrained(base).encode("Name three \x1b[2J fruits")
    chances, likeliest = torch.tensor(stock_logits(base, ids)[-1]).softmax(0).topk(10)
    assert [own["id"] for own in found["tokens"]] == ids and [own["id"] for own in found["next"]] == likeliest.tolist()
    assert [own["probability"] for own in found["next"]] == pytest.approx(chances.tolist(), abs=1e-5)
    weights = [(own["layer"], own["shape"]) for own in found["steps"] if own["step"] == "attention weights"]
    assert weights == [(layer, [4, len(ids), len(ids)]) for layer in (0, 1)]
    assert main(["explain", str(base), "Name three \x1b[2J fruits"]) == 0
    shown = capsys.readouterr().out
    assert f"{len(ids)} × 416" in shown and "SwiGLU" in shown and "\x1b" not in shown


def test_explain_refuses_what_it_cannot_compute(base, make_base, capsys):
    os.truncate((cut := make_base()) / "model.safetensors", 9000)
    for model, text, cause in [
        (base, "a b " * 500, "takes from 1 to 256"),
        (make_base("qwen2"), "a", "takes a plain Llama"),
        (make_base(mlp_bias=True), "a", "has biases"),
        (cut, "a", "cut short"),
    ]:
        assert main(["explain", str(model), text]) == 2
        assert cause in capsys.readouterr().err
