import pytest

from herder.core.errors import UserError
from herder.models.scaling.runs import read_runs


def read(*rows):
    return read_runs("runs", (("runs, row 1", row) for row in rows))


@pytest.mark.parametrize(
    "row",
    [
        {"Params (M)": "1,5", "Tokens [billions]": "2", "Loss (nats)": "3"},
        {"Params (B)": "1.5M", "tokens": "2 × 10^9", "eval/loss": 3},
        {"num_params": 1.5e6, "train_tokens": "2,000,000,000", "loss": 3, "eval_loss": 9, "num_params (M)": 2},
    ],
)
def test_headers_may_have_units_and_a_trackers_names(row):
    runs = read(row)
    assert [*runs.params, *runs.tokens, *runs.loss] == [1.5e6, 2e9, 3]


def test_an_accuracy_in_per_cent_is_a_share():
    row = {"params": 1e6, "tokens": 1e9, "loss": 3, "ARC NLL": 1, "ARC accuracy (%)": 0.5}
    assert read(row).benchmarks["arc"].accuracy.tolist() == [0.005]


def test_a_total_and_a_spreadsheets_error_are_no_runs():
    run = {"name": "a", "params": 1e6, "tokens": 1e9, "loss": 3}
    counts = read(run, run | {"loss": "#DIV/0!"}, run | {"name": "Total:"}).counts
    assert counts == {"read": 3, "kept": 1, "dropped": {"no_loss": 1, "summary": 1}}


@pytest.mark.parametrize(
    ("size", "cause"), [({"Params (M)": "1,500"}, "decimals or thousands"), ({"FLOPs (PF-days)": 2000}, "needs two")]
)
def test_an_unclear_size_is_refused(size, cause):
    with pytest.raises(UserError, match=cause):
        read({"tokens": 1e9, "loss": 3} | size)
