import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from herder.core.errors import UserError
from herder.core.imports import import_answers
from herder.core.inputs import find_model
from herder.core.workspace import Workspace
from herder.models.posttrain.stages import average_models


@pytest.fixture
def variant(policy, tmp_path):
    """Save the model with its weights changed."""

    def save(name, change=lambda weight: weight, dtype=torch.float32, **options):
        model = type(policy.model)(policy.model.config)
        model.load_state_dict({name: change(weight) for name, weight in policy.model.state_dict().items()})
        model.to(dtype).save_pretrained(tmp_path / name, **options)
        policy.format.tokenizer.save_pretrained(tmp_path / name)
        return find_model(tmp_path / name)

    return save


def test_the_mean_is_weighted_and_loads_as_a_stock_model(variant, tmp_path):
    models = [
        variant("a", dtype=torch.bfloat16),
        variant("b", torch.randn_like, max_shard_size="20KB"),
        variant("c", torch.randn_like),
    ]
    mean = average_models(Workspace(tmp_path), models, [1, 3, 4]).model
    a, b, c, found = (AutoModelForCausalLM.from_pretrained(model.path).state_dict() for model in [*models, mean])
    torch.testing.assert_close(dict(found), {name: (a[name].float() + 3 * b[name] + 4 * c[name]) / 8 for name in a})
    assert AutoTokenizer.from_pretrained(mean.path).chat_template


def test_greedy_averaging_keeps_only_what_helps(variant, policy, jsonl, tmp_path, plain_log_probs):
    prompt, reply = [{"role": "user", "content": "Fruit?"}], [{"role": "assistant", "content": "1. fig"}]
    optimizer = torch.optim.Adam(policy.model.parameters(), 1e-2)
    for _ in range(20):
        optimizer.zero_grad()
        (-plain_log_probs(policy.model, policy.format.tokenizer, prompt, reply).mean()).backward()
        optimizer.step()

    def noisy(name, scale):
        return variant(name, lambda weight: weight + scale * torch.randn(weight.shape, generator=noise))

    models = []
    for name, scale in {"ruined": 5, "over": 0.05, "under": -0.05}.items():
        noise = torch.Generator().manual_seed(0)
        models.append(noisy(name, scale))
    workspace = Workspace(tmp_path / "workspace")
    checks = import_answers(workspace, [jsonl("checks.jsonl", [{"messages": prompt + reply}])])
    metrics = average_models(workspace, models, checks=checks.part("answers.jsonl"), greedy=True).metrics
    assert list(metrics["weights"].values()) == [0, 0.5, 0.5]
    expected = plain_log_probs(policy.model, policy.format.tokenizer, prompt, reply).mean().item()
    assert metrics["scores"]["mean"] == pytest.approx(expected, abs=1e-4) == max(metrics["scores"].values())


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"intermediate_size": 48}, "intermediate_size: 64 and 48"), ({"rope_theta": 5.0}, "rope_parameters")],
)
def test_mismatched_models_are_refused(base, make_base, tmp_path, settings, message):
    with pytest.raises(UserError, match=message):
        average_models(Workspace(tmp_path), [find_model(base), find_model(make_base(**settings))])


def test_models_whose_tokens_mean_other_things_are_refused(variant, policy, tmp_path):
    first = variant("a")
    policy.format.tokenizer.add_tokens(["<new>"])
    with pytest.raises(UserError, match="differ in the vocabulary"):
        average_models(Workspace(tmp_path), [first, variant("b")])


@pytest.mark.parametrize("weights", [[1], [1, -1], [0, 0], [1, float("nan")], [1, float("inf")]])
def test_senseless_weights_are_refused(base, tmp_path, weights):
    with pytest.raises(UserError, match="should be 2 numbers"):
        average_models(Workspace(tmp_path), [find_model(base)] * 2, weights)
