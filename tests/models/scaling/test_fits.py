import numpy as np
import pytest
from scipy import stats

from herder.core.errors import UserError
from herder.core.recipe.scaling import Fit
from herder.models.scaling.fitting import fit_runs
from herder.models.scaling.noise import compare
from herder.models.scaling.runs import MAX_RUNS, read_number, read_runs

BUDGETS = (1e17, 1e18, 1e19, 1e20)


def read(rows, drop=0):
    return read_runs("runs", ((f"runs, row {number}", row) for number, row in enumerate(rows, 1)), drop)


def fit(rows, budget=1e22, **settings):
    config = Fit(**{"resamples": 0} | settings)
    return fit_runs("runs", read(rows, config.drop_highest), config, budget).result


def best_loss(flops):
    return 1.5 + 300 * flops**-0.13


def line(flops, offsets=(-1, -0.4, 0.1, 0.5, 1.2)):
    """An exact parabola, whose minimum is at 0.3 · flops^0.54 tokens."""
    return [
        {"flops": flops, "tokens": 0.3 * flops**0.54 * np.exp(own), "loss": best_loss(flops) + 0.05 * own**2}
        for own in offsets
    ]


def lines():
    return [row for flops in BUDGETS for row in line(flops)]


def chinchilla(params, tokens):
    return 1.7 + 400 / params**0.34 + 410 / tokens**0.28


def scattered(count=40):
    sizes = 10 ** np.random.default_rng(0).uniform([7, 9], [10, 12], (count, 2))
    return [{"params": params, "tokens": tokens, "loss": chinchilla(params, tokens)} for params, tokens in sizes]


def test_parabolas_give_back_the_law_that_made_them():
    found = fit(lines())
    assert found["method"] == "isoflop"
    expected = {"alpha": 0.54, "coefficient": 0.3, "tokens": 0.3 * 1e22**0.54, "params": 1e22**0.46 / 1.8}
    assert {name: found[name] for name in expected} == pytest.approx(expected)
    assert found["loss"] == pytest.approx(best_loss(1e22), rel=2e-3)


@pytest.mark.parametrize("absent", ["flops", "params", "tokens", None])
def test_any_two_of_the_three_sizes_are_enough(absent):
    rows = [row | {"params": row["flops"] / 6 / row["tokens"]} for row in lines()]
    found = fit([{name: value for name, value in row.items() if name != absent} for row in rows])
    assert (found["tokens"], found["params"]) == pytest.approx((0.3 * 1e22**0.54, 1e22**0.46 / 1.8))


def test_a_table_with_all_three_sizes_keeps_its_own_count_of_flops():
    found = fit([row | {"params": row["flops"] / 8 / row["tokens"]} for row in lines()])
    assert 8 * found["params"] * found["tokens"] == pytest.approx(1e22)


def test_runs_a_few_percent_from_their_budget_are_on_its_line():
    chance = np.random.default_rng(0)
    found = fit([row | {"flops": row["flops"] * chance.uniform(0.97, 1.03)} for row in lines()])
    assert [own["runs"] for own in found["budgets"]] == [5] * 4 and found["alpha"] == pytest.approx(0.54, abs=0.005)


FLATTENING = [{"flops": 1e21, "tokens": 1e10 * 2**step, "loss": 2 + 0.3**step} for step in range(5)]
CONCAVE = [row | {"loss": 4 - row["loss"]} for row in line(1e21)]


@pytest.mark.parametrize(
    ("rows", "reason"),
    [
        (line(1e21, (-3, -2, -1, -0.5)), "at more tokens"),
        (line(1e21, (0.5, 1, 2)), "at fewer tokens"),
        (FLATTENING, "at more tokens"),
        (CONCAVE, "outside its runs"),
        (line(1e21, (-1, -1, 1)), "fewer than three sizes"),
    ],
)
def test_a_budget_with_no_minimum_among_its_runs_is_named_and_left_out(rows, reason):
    found = fit(lines() + rows)
    [left_out] = found["left_out"]
    assert left_out["flops"] == 1e21 and reason in left_out["reason"]
    assert found["alpha"] == pytest.approx(0.54)


def test_a_minimum_between_the_last_two_runs_is_kept():
    assert not fit(lines() + line(1e21, (-2, -1.5, -1, 0.2)))["left_out"]


def test_the_intervals_cover_the_truth_and_are_not_wide():
    chance, covered, errors, widths = np.random.default_rng(0), 0, [], []
    for _ in range(20):
        found = fit([row | {"loss": row["loss"] + chance.normal(0, 0.005)} for row in lines()], resamples=40)
        low, high = found["intervals"]["alpha"]
        covered += low <= 0.54 <= high
        errors.append(found["alpha"] - 0.54)
        widths.append(high - low)
    assert covered >= 17 and np.mean(widths) < 2 * 3.92 * np.std(errors)


def test_curves_that_go_through_every_point_have_no_interval():
    assert fit(line(1e17, (-1, 0.1, 1)) + line(1e18, (-1, 0.1, 1)), resamples=20)["intervals"]["alpha"] is None


def test_the_parametric_optimum_is_that_of_a_search_despite_an_outlier():
    rows = scattered()
    rows[0]["loss"] *= 1.5
    found, params = fit(rows, resamples=10), np.geomspace(1e8, 1e12, 100_000)
    losses = chinchilla(params, 1e22 / 6 / params)
    assert found["method"] == "parametric"
    assert found["surface"] == pytest.approx({"E": 1.7, "A": 400, "B": 410, "a": 0.34, "b": 0.28}, rel=0.02)
    assert (found["params"], found["loss"]) == pytest.approx((params[losses.argmin()], losses.min()), rel=0.005)
    assert found["tokens"] == pytest.approx(found["coefficient"] * 1e22 ** found["alpha"])
    assert found["intervals"]["params_exponent"] == pytest.approx([0.28 / 0.62] * 2, abs=0.005)


def test_a_grid_is_not_taken_for_lines_although_its_diagonals_are():
    grid = [(1e7 * 2**n, 1e9 * 2**d) for n in range(6) for d in range(6)]
    found = fit([{"params": params, "tokens": tokens, "loss": chinchilla(params, tokens)} for params, tokens in grid])
    assert found["method"] == "parametric" and found["alpha"] == pytest.approx(0.34 / 0.62, abs=1e-4)


def accuracy_of(nll):
    return 0.25 + 0.75 / (1 + np.exp(8 * (nll - 1.1)))


def scored(accuracy=accuracy_of):
    """Only the best run of a budget is on the NLL's line."""
    rows = [row for flops in BUDGETS for row in line(flops, (-1, 0, 1))]
    nlls = (3.3 - 0.1 * np.log10(row["flops"]) + row["loss"] - best_loss(row["flops"]) for row in rows)
    return [row | {"ARC nll": nll, "ARC accuracy": accuracy(nll)} for row, nll in zip(rows, nlls, strict=True)]


@pytest.mark.parametrize("scale", [1, 100])
def test_a_benchmark_is_predicted_in_two_steps(scale):
    found = fit(scored(lambda nll: scale * accuracy_of(nll)), 1e23, resamples=5)["benchmarks"]["arc"]
    assert (found["nll"], found["accuracy"]) == pytest.approx((1.0, accuracy_of(1.0)), abs=1e-3)
    assert found["intervals"]["accuracy"] == pytest.approx([accuracy_of(1.0)] * 2, abs=0.01)


def test_accuracy_at_chance_predicts_nothing_until_stronger_models_are_added():
    chance = np.random.default_rng(0)
    rows = scored(lambda _: chance.normal(0.26, 0.01))
    found = fit(rows, 1e23)["benchmarks"]["arc"]
    assert found["accuracy"] is None and "stronger models" in found["note"] and found["nll"] == pytest.approx(1)
    others = [{"ARC nll": nll, "ARC accuracy": accuracy_of(nll)} for nll in (1.15, 1.05, 0.9, 0.7)]
    assert fit(rows + others, 1e23)["benchmarks"]["arc"]["accuracy"] == pytest.approx(accuracy_of(1.0), abs=0.03)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([], "has no run with a loss"),
        ([{"flops": 1e18, "tokens": 1e9, "los": 2}], "Its columns are: flops, tokens, los"),
        ([{"flops": 1e18, "size": 1e9, "loss": 2}], "row 1: a run needs two of"),
        ([{"flops": 1e18, "tokens": 1e9, "loss": 2, "Val loss": 3}], "two columns give loss"),
        ([{"flops": 1e18, "tokens": "lots", "loss": 2}], 'row 1: tokens should be a number, and is "lots"'),
        ([{"flops": 1e18, "tokens": "1.5", "loss": 2}], "Give the whole count"),
        ([{"flops": 1e18, "tokens": "1,500B", "loss": 2}], "decimals or thousands"),
        ([{"flops": 1e18, "tokens": 1e9, "loss": -2}], "loss should be above 0"),
        (line(1e18)[:1] * (MAX_RUNS + 1), "more than 10,000 rows"),
        (line(1e18) + line(1e19, (1, 2, 3)), "has 1. The budget of 1e\\+19 FLOPs is left out"),
        (scattered(5), "6 runs or more"),
        ([row | {"tokens": 20 * row["params"]} for row in scattered()], "cannot be told apart"),
        ([row | {"loss": chinchilla(1e9, row["tokens"])} for row in scattered()], "does not fall with both"),
    ],
)
def test_a_table_that_cannot_be_fitted_is_refused_with_the_cause(rows, message):
    with pytest.raises(UserError, match=message):
        fit(rows)


@pytest.mark.parametrize("text", ["1.5B", "1,5 b", "1,500,000,000", "1.500.000.000", "1 500 000 000", "1,50E+09"])
def test_counts_are_read_as_people_write_them(text):
    assert read_number(text, "tokens", "") == 1.5e9


def test_unfinished_runs_and_those_of_highest_loss_are_counted():
    runs = read([{"Compute": 1e18, " Tokens": 1e9, "LOSS": loss} for loss in ("2,125", "", "NaN", "9", "3")], drop=1)
    assert runs.loss.tolist() == [2.125, 3]
    assert runs.counts == {"read": 5, "kept": 2, "dropped": {"highest_loss": 1, "no_loss": 2}}


def test_a_comparison_is_scipys_paired_test_with_bonferronis_correction():
    one, other = [3.1, 3.32, 2.9, 3.05, 3.21], [3.13, 3.34, 2.94, 3.06, 3.25]
    theirs, ours = stats.ttest_rel(one, other), compare(one, other, 0.95, tests=3)
    assert ours["p"] == pytest.approx(3 * theirs.pvalue)
    assert ours["interval"] == pytest.approx(list(theirs.confidence_interval(1 - 0.05 / 3)))
    verdicts = [compare(*pair, level)["verdict"] for level in (0.95, 0.999) for pair in ((one, other), (other, one))]
    assert verdicts == ["better", "worse", "no difference", "no difference"]
    assert compare(one, one, 0.95)["verdict"] == "no difference" and compare([1], [2], 0.95)["verdict"] is None
