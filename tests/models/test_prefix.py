import pytest
import torch

from herder.core.dialogs import RANKS
from herder.core.errors import UserError
from herder.core.inputs import find_model
from herder.models.folders import load_policy
from herder.models.posttrain.encoding import encode_rankings
from herder.models.prefix import pack, token_log_probs


@pytest.mark.parametrize("family", ["llama", "qwen2", "mistral"])
def test_shared_prefix_scores_equal_separate_forward_passes(make_base, family, rankings, plain_log_probs):
    model, format = load_policy(find_model(make_base(family)), "cpu")
    batch = pack(encode_rankings(format, rankings, 256, "better").trees, "cpu")
    assert len(batch.inputs["input_ids"]) < len(rankings)
    alone = [
        plain_log_probs(model, format.tokenizer, r["prompt"], r[rank]) for r in rankings for rank in RANKS if rank in r
    ]
    torch.testing.assert_close(token_log_probs(model, batch), torch.cat(alone), atol=2e-5, rtol=1e-5)


def test_a_sliding_window_limits_the_context(make_base):
    assert load_policy(find_model(make_base("mistral", sliding_window=24)), "cpu").context == 24


def test_a_model_that_a_mask_cannot_split_is_refused(make_base):
    with pytest.raises(UserError, match="not plain attention"):
        load_policy(find_model(make_base("lfm2", layer_types=["conv", "full_attention"])), "cpu")


def test_what_cannot_be_trained_on_whole_is_counted(policy, rankings):
    rankings[0]["strength"], rankings[1]["strength"] = "slightly_better", "better"
    rankings[3]["rejected"] = rankings[3]["chosen"]
    rankings[4]["chosen"][0]["content"] *= 50
    counts = encode_rankings(policy.format, rankings, 256, "better").counts
    assert counts == {"read": 7, "kept": 4, "dropped": {"identical": 1, "too_close": 1, "too_long": 1}}
