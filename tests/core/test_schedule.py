import pytest

from herder.core.recipe.load import load_recipe
from herder.core.schedule import learning_rate, stages


def test_the_rate_follows_the_paper():
    config = load_recipe("llama3-405b").pretrain
    steps = {"initial": 1_200_000, "long_context": 1000, "annealing": 10}
    rates = [learning_rate(config, steps, step - 1) for step in (4000, 8000, 604_000, 1_200_000, 1_201_000, 1_201_006)]
    assert rates == pytest.approx([4e-5, 8e-5, (8e-5 + 8e-7) / 2, 8e-7, 8e-7, 4e-7])


def test_batches_and_lengths_follow_the_paper():
    initial, long_context, annealing = stages(load_recipe("llama3-405b").pretrain).values()
    assert [(round(phase.sequences * phase.length / 1e6), phase.length) for phase in initial] == [
        (4, 4096),
        (8, 8192),
        (16, 8192),
    ]
    assert initial[0].tokens + initial[1].tokens == pytest.approx(2.87e12, rel=1e-4)
    assert sum(phase.tokens for phase in long_context) == pytest.approx(800e9, rel=1e-3)
    assert (len(long_context), long_context[-1].length, annealing[0].length) == (6, 131_072, 131_072)
