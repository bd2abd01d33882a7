import pytest
import torch

from herder.core.inputs import Function, find_model
from herder.core.recipe.posttrain import Decoding
from herder.models.folders import load_policy
from herder.models.posttrain.choosing import best_sample, label_pairs
from herder.models.sampler import choose, generate

PROMPTS = [[5, 80, 31], [7], [9, 200, 14, 15, 92, 65, 35]]
STOPS = list(range(0, 400, 9))


@pytest.mark.parametrize("family", ["llama", "qwen2", "qwen3"])
def test_greedy_samples_equal_generates(make_base, family):
    model = load_policy(find_model(make_base(family)), "cpu").model
    found = generate(model, PROMPTS, 2, Decoding(temperature=0, max_new_tokens=12), STOPS, [0])
    for prompt, samples in zip(PROMPTS, found, strict=True):
        stock = model.generate(torch.tensor([prompt]), do_sample=False, max_new_tokens=12, eos_token_id=STOPS)
        ids = stock[0, len(prompt) :].tolist()
        assert samples == [(ids[:-1], True) if ids[-1] in STOPS else (ids, False)] * 2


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
    chosen = choose(torch.tensor([0.1, 0.6, 0, 0.3]).log().expand(1000, 4), torch.arange(1000) / 1000, decoding)
    assert (chosen.bincount(minlength=4) / 1000).tolist() == pytest.approx(expected, abs=0.002)


def test_a_sample_that_was_cut_off_is_never_picked():
    samples = [{"text": "a", "stopped": stopped, "reward": r} for stopped, r in [(True, -2), (False, 9), (True, -1)]]
    assert best_sample({"samples": samples}) == 2
    assert best_sample({"samples": samples[1:2]}) is None


def test_a_rule_labels_only_pairs_with_a_whole_winner():
    def answers(*texts):
        prompt = [{"role": "user", "content": "?"}]
        return [{"prompt": prompt, "samples": [{"text": text, "stopped": text != "cut"}]} for text in texts]

    rule = Function("rule", "", lambda row, response: float(response))
    pairs, counts = label_pairs(answers("1", "2", "cut", "cut"), answers("3", "2", "-1", "1"), rule)
    assert [(p["chosen"][0]["content"], p["rejected"][0]["content"]) for p in pairs] == [("3", "1"), ("1", "cut")]
    assert counts["dropped"] == {"no_whole_sample": 1, "tied": 1}
