from itertools import combinations
from statistics import fmean

import numpy as np
import pytest
from scipy import stats

from herder.models.evaluate.estimates import difference, summarise
from herder.models.evaluate.marking import pass_at


def scored(name, values):
    return [{"scores": {name: float(value)}} for value in values]


@pytest.mark.parametrize("right", [0, 7, 20])
def test_a_share_has_wilsons_interval(right):
    found = summarise(scored("accuracy", np.arange(20) < right))
    assert found["intervals"]["accuracy"] == pytest.approx(stats.binomtest(right, 20).proportion_ci(method="wilson"))


def test_a_mean_and_a_paired_difference_have_students_interval():
    one, other = np.random.default_rng(0).normal(size=(2, 12))
    assert summarise(scored("reward", one))["intervals"]["reward"] == pytest.approx(
        stats.ttest_1samp(one, 0).confidence_interval()
    )
    found, paired = difference(scored("reward", one), scored("reward", other), "reward"), stats.ttest_rel(one, other)
    assert [*found["interval"], found["p_value"]] == pytest.approx([*paired.confidence_interval(), paired.pvalue])
    assert summarise(scored("reward", [1]))["intervals"]["reward"] is None


def test_a_weighted_mean_has_the_bootstraps_interval():
    random = np.random.default_rng(0)
    nll, tokens = random.normal(3, 1, 400), random.integers(1, 99, 400)
    rows = [{"scores": {"nll": own}, "score_weights": {"nll": size}} for own, size in zip(nll, tokens, strict=True)]
    means = [np.average(nll[drawn], weights=tokens[drawn]) for drawn in random.integers(0, 400, (4000, 400))]
    assert summarise(rows)["intervals"]["nll"] == pytest.approx(np.quantile(means, [0.025, 0.975]), abs=0.01)


def test_passes_are_compared_by_the_examples_on_which_two_models_differ():
    one, other = [1] * 9 + [0] + [1, 0] * 100, [0] * 9 + [1] + [1, 0] * 100
    found = difference(scored("accuracy", one), scored("accuracy", other), "accuracy")
    assert found["p_value"] == pytest.approx(stats.binomtest(9, 10).pvalue)
    assert found["interval"] == pytest.approx(stats.ttest_rel(one, other).confidence_interval(), abs=0.003)
    same = difference(scored("accuracy", one), scored("accuracy", one), "accuracy")
    assert same["p_value"] == 1 and same["interval"][0] < 0 < same["interval"][1]


@pytest.mark.parametrize("k", [1, 3, 6])
def test_pass_at_k_is_the_share_of_all_draws_that_hold_a_pass(k):
    passes = [True, False, False, True, False, False]
    assert pass_at(k, passes) == pytest.approx(fmean(map(any, combinations(passes, k))))
