from dataclasses import replace

import numpy as np
import pytest
import torch

from herder.core.errors import UserError
from herder.core.inputs import Function, find_model
from herder.core.recipe.training import Decoding
from herder.models import sampler
from herder.models.folders import load_policy
from herder.models.hardware import Hardware
from herder.models.posttrain import answering
from herder.models.posttrain.choosing import best_sample, label_pairs
from herder.models.sampling.batch import Batch, Request, Room
from herder.models.sampling.choice import choose, sample_keys
from herder.models.verify.applying import apply_rule

PROMPTS = [[5, 80, 31], [7], [5, 80, 14, 15, 92, 65, 35]]
STOPS = list(range(0, 400, 9))
# Wide enough for the CPU's kernel and for packed weights.
WIDE = {"head_dim": 32, "intermediate_size": 2112}


def generate(model, *request):
    return sampler.generate(model, Request(*request), Hardware("cpu", "fp32", None, 0))


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("llama", {}),
        ("qwen3", WIDE),
        ("gpt2", {}),
        ("mistral", {"sliding_window": 5}),
        ("mistral", WIDE | {"sliding_window": 5}),
        ("lfm2", {"layer_types": ["conv", "full_attention"]}),
    ],
)
def test_greedy_samples_equal_generates(make_base, family, settings):
    model, stops = load_policy(find_model(make_base(family, **settings)), "cpu").model, STOPS[::2]
    found = generate(model, PROMPTS, 2, Decoding(temperature=0, max_new_tokens=12), stops, [0])
    for prompt, samples in zip(PROMPTS, found, strict=True):
        stock = model.generate(torch.tensor([prompt]), do_sample=False, max_new_tokens=12, eos_token_id=stops)
        ids = stock[0, len(prompt) :].tolist()
        assert samples == [(ids[:-1], True) if ids[-1] in stops else (ids, False)] * 2


def test_prompts_enter_as_samples_leave_within_the_budget(policy):
    prompts = [[number + 1] * (1 + number % 7) for number in range(30)]
    request, token_bytes = Request(prompts, 3, Decoding(max_new_tokens=20), STOPS, [0]), 2 * 2 * 16 * 4
    batch, ages = Batch(policy.model, request, Room(250 * token_bytes, 100, 10)), []
    with policy.model.register_forward_pre_hook(
        lambda _, __, inputs: ages.append(getattr(inputs["attender"], "spans", None)), with_kwargs=True
    ):
        found = dict(batch.run())
    assert sum(part.nbytes for layer in batch.pool.layers for part in layer) == 250 * token_bytes
    assert batch.pool.free == [(0, 250)]
    steps = [spans for spans in ages if spans is not None]
    assert any(len(set(spans[:, 3])) > 1 for spans in steps)
    # Each token but a sample's first costs one row of one step, so no finished sample stayed.
    assert sum(map(len, steps)) == sum(len(ids) + stopped - 1 for own in found.values() for ids, stopped in own)
    assert [found[number] for number in range(30)] == generate(policy.model, *request[:5])
    with pytest.raises(UserError, match=r"raise engine\.cache_gigabytes"):
        Batch(policy.model, request, Room(50 * token_bytes, 100, 10))


def test_a_model_that_shares_nothing_draws_the_same_samples(policy):
    request = Request(PROMPTS, 4, Decoding(temperature=0.8, top_p=0.9, max_new_tokens=8), STOPS, [1])
    shared = generate(policy.model, *request[:5])
    policy.model.herder_shares, policy.model.generation_config.repetition_penalty = False, 2.0
    assert generate(policy.model, *request[:5]) == shared


def test_sampling_goes_on_after_a_crash(base, hardware, tmp_path, monkeypatch):
    rows = [{"prompt": [{"role": "user", "content": f"Name {number} fruits."}]} for number in range(6)]
    asked, usual = [], answering.stream

    def answer(folder, hardware=hardware):
        return answering.answer(find_model(base), rows, 3, Decoding(max_new_tokens=5), [0], hardware, tmp_path / folder)

    def stream(model, request, hardware):
        asked.append(len(request.prompts))
        for count, finished in enumerate(usual(model, request, hardware)):
            if asked == [6] and count == 4:
                raise KeyboardInterrupt
            yield finished

    monkeypatch.setattr(answering, "stream", stream)
    with pytest.raises(KeyboardInterrupt):
        answer("broken")
    [journal] = tmp_path.glob("broken/*/0.jsonl")
    journal.write_bytes(journal.read_bytes()[:-9])
    assert answer("broken") == answer("whole", replace(hardware, micro_batch_tokens=3))
    assert asked == [6, 3, 6]


def test_each_sampled_token_is_among_the_likeliest_given_its_own_past(policy):
    found = generate(policy.model, PROMPTS, 6, Decoding(top_p=0.2, max_new_tokens=10), STOPS, [0])
    assert len({len(sample.ids) for samples in found for sample in samples}) > 2
    for prompt, samples in zip(PROMPTS, found, strict=True):
        for ids, _ in samples:
            chances = policy.model(torch.tensor([prompt + ids])).logits[0, len(prompt) - 1 : -1].softmax(-1)
            own = chances.gather(1, torch.tensor(ids, dtype=torch.long)[:, None])
            assert ((chances * (chances > own)).sum(1) < 0.2 + 1e-4).all()


def test_samples_differ_from_the_first_token_and_do_not_depend_on_their_batch(policy):
    decoding = Decoding(max_new_tokens=6)
    together = generate(policy.model, PROMPTS, 10, decoding, [], [3])
    assert len({sample.ids[0] for sample in together[0]}) > 5
    assert generate(policy.model, PROMPTS[1:2], 4, decoding, [], [3]) == [together[1][:4]]
    assert generate(policy.model, PROMPTS, 10, decoding, [], [4]) != together


@pytest.mark.parametrize(
    ("decoding", "expected"),
    [
        (Decoding(), [0.1, 0.6, 0, 0.3]),
        (Decoding(top_p=0.7), [0, 2 / 3, 0, 1 / 3]),
        (Decoding(temperature=0.5), [1 / 46, 36 / 46, 0, 9 / 46]),
    ],
)
def test_tokens_are_drawn_as_often_as_their_chances(decoding, expected):
    places, chances = [3, 255, 256, 599], torch.zeros(600)
    chances[places] = torch.tensor([0.1, 0.6, 0, 0.3])
    keys, steps = np.repeat(sample_keys([0], [1], 100), 100), np.tile(np.arange(100), 100)
    shares = np.bincount(choose(chances.log().expand(10000, 600), keys, steps, decoding), minlength=600) / 10000
    assert shares[places].tolist() == pytest.approx(expected, abs=0.015)
    assert np.flatnonzero(shares).tolist() == [place for place, share in zip(places, expected, strict=True) if share]


def test_a_sample_that_was_cut_off_is_never_picked():
    samples = [{"text": "a", "stopped": stopped, "reward": r} for stopped, r in [(True, -2), (False, 9), (True, -1)]]
    assert best_sample({"samples": samples}) == 2
    assert best_sample({"samples": samples[1:2]}) is None


def test_a_rule_labels_only_pairs_with_a_whole_winner():
    def answers(*texts):
        samples = [{"text": text, "stopped": text != "cut"} for text in texts]
        return {"prompt": [{"role": "user", "content": "?"}], "samples": samples}

    rows = [answers("1", "3"), answers("2", "2"), answers("cut", "-1"), answers("cut", "1")]
    apply_rule(Function("rule", "", lambda row, response: float(response)), rows)
    pairs, counts = label_pairs(rows)
    assert [(p["chosen"][0]["content"], p["rejected"][0]["content"]) for p in pairs] == [("3", "1"), ("1", "cut")]
    assert counts["dropped"] == {"no_whole_sample": 1, "tied": 1}
