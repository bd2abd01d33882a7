import random
from dataclasses import replace

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from herder.core.inputs import find_model
from herder.core.recipe.training import Decoding
from herder.models.evaluate.likelihood import likelihoods
from herder.models.evaluate.needle import needles
from herder.models.posttrain.answering import continue_texts


def greedy(model, ids, count):
    for _ in range(count):
        ids = [*ids, int(model(torch.tensor([ids])).logits[0, -1].argmax())]
    return ids[-count:]


@pytest.mark.parametrize("tokens", [1, 30, 8192])
@pytest.mark.parametrize("shares", [True, False])
def test_likelihoods_equal_separate_forward_passes(base, hardware, tokens, shares):
    model, chance = AutoModelForCausalLM.from_pretrained(base), random.Random(0)
    model.herder_shares = shares
    pairs = [tuple(chance.choices([5, 6], k=chance.randint(1, 6)) for _ in "ab") for _ in range(20)]
    pairs += [pairs[0], ([5, 6], greedy(model, [5, 6], 3))]
    found = likelihoods(model, pairs, replace(hardware, micro_batch_tokens=tokens))
    for (context, ending), own in zip(pairs, found, strict=True):
        logits = model(torch.tensor([context + ending])).logits[0, len(context) - 1 : -1]
        assert own.log_probs == pytest.approx(logits.log_softmax(-1)[range(len(ending)), ending].tolist(), abs=1e-4)
        assert own.greedy == (logits.argmax(-1).tolist() == ending)
    assert found[-1].greedy


def test_a_needle_lies_once_at_its_depth_in_a_case_of_the_exact_length(base, hardware):
    tokenizer, model = AutoTokenizer.from_pretrained(base), AutoModelForCausalLM.from_pretrained(base)
    cases, places = needles(tokenizer, 250, 3), []
    for context, answer, _ in cases:
        text, secret = tokenizer.decode(context), tokenizer.decode(answer)
        assert len(context + answer) == 250 and text.count(secret) == 1 and context[0] == tokenizer.bos_token_id
        places.append(text.index(secret))
    assert places == sorted(set(places)) and [case.depth for case in cases] == [0, 0.5, 1]
    assert needles(tokenizer, 16, 3) == []
    said = cases[0]._replace(answer=greedy(model, cases[0].context, 2))
    assert [own.greedy for own in likelihoods(model, [said[:2], cases[0][:2]], hardware)] == [True, False]


def test_a_continuation_ends_before_its_stop_text(base, hardware, tmp_path):
    def sample(*until):
        folder, decoding = tmp_path / str(len(until)), Decoding(temperature=0, max_new_tokens=40)
        return continue_texts(find_model(base), ["Name some"], until, 1, decoding, [0], hardware, folder)[0][0]

    whole = sample()
    stop = [letter for letter in whole["text"] if letter.isascii() and letter.isalpha()][5]
    cut = sample(stop)
    assert (cut["text"], cut["stopped"], whole["stopped"]) == (whole["text"].partition(stop)[0], True, False)
