import pytest
import torch

from herder.core.chat import Encoded
from herder.core.dialogs import RANKS
from herder.core.inputs import find_model
from herder.core.recipe.training import Ranking
from herder.models.folders import load_policy
from herder.models.posttrain.encoding import encode_rankings
from herder.models.prefix import Tree, cut_passes, pack, token_log_probs
from herder.models.probe import shares_prefixes

WINDOW = {"sliding_window": 9}


@pytest.mark.parametrize(
    ("family", "settings", "shared"),
    [
        ("llama", {}, True),
        ("qwen2", {}, True),
        ("gpt2", {}, True),
        ("mistral", WINDOW, True),
        ("gemma3_text", WINDOW | {"head_dim": 8, "layer_types": ["sliding_attention", "full_attention"]}, True),
        ("gemma2", WINDOW | {"head_dim": 8, "attn_logit_softcapping": 1.0}, False),
        ("lfm2", {"layer_types": ["conv", "full_attention"]}, False),
        ("bloom", {}, False),
    ],
)
def test_shared_prefix_scores_equal_separate_forward_passes(
    make_base, family, settings, shared, rankings, plain_log_probs
):
    model, format = load_policy(find_model(make_base(family, **settings)), "cpu")
    batch = pack(model, encode_rankings(format, rankings, 256).trees)
    assert shares_prefixes(model) == shared == (len(batch.inputs["input_ids"]) == 1)
    alone = [
        plain_log_probs(model, format.tokenizer, r["prompt"], r[rank]) for r in rankings for rank in RANKS if rank in r
    ]
    torch.testing.assert_close(token_log_probs(model, batch), torch.cat(alone), atol=1e-5, rtol=1e-5)


def test_a_model_whose_tokens_meet_outside_attention_fails_the_probe(policy):
    policy.model.model.layers[0].mlp.register_forward_hook(lambda _, __, output: output.cumsum(1))
    assert not shares_prefixes(policy.model)


def tree(prompt, *responses):
    return Tree(prompt, [Encoded(ids, [True] * len(ids)) for ids in responses])


def test_a_common_beginning_stands_once_even_across_prompts(policy):
    trees = [tree([1, 2, 3], [4, 5], [4, 6], [4]), tree([1, 2, 7], [8]), tree([1, 2, 7], [8])]
    batch = pack(policy.model, trees)
    assert batch.inputs["input_ids"].tolist() == [[1, 2, 3, 4, 5, 6, 7, 8]]
    assert batch.ends.tolist() == [4, 5, 3, 7, 7]


@pytest.mark.parametrize("ranks", [1, 3, 16])
def test_passes_hold_each_tree_once_and_keep_to_the_budget(policy, ranks):
    trees = [tree([1] * size, [2]) for size in (5, 300, 60, 60, 60, 33, 7, 99)]
    passes = cut_passes(policy.model, trees, 100, ranks)
    assert sorted(number for part in passes for number in part) == list(range(8))
    assert len(passes) % ranks == 0 and passes[0] == [1]
    assert all(sum(trees[number].size for number in part) <= 100 for part in passes[1:])


def test_what_cannot_be_trained_on_whole_is_counted(policy, rankings):
    rankings[0]["strength"], rankings[1]["strength"] = "slightly_better", "better"
    rankings[3]["rejected"] = rankings[3]["chosen"]
    rankings[4]["chosen"][0]["content"] *= 50
    rankings[5]["tied"] = True
    counts = encode_rankings(policy.format, rankings, 256, Ranking()).counts
    assert counts == {"read": 7, "kept": 3, "dropped": {"identical": 1, "tied": 1, "too_close": 1, "too_long": 1}}
