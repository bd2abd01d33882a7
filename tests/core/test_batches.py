from collections import Counter

import pytest

from herder.core.batches import apportion, best_answers, mix_dialogs, rows_of
from herder.core.dialogs import read_preference
from herder.core.imports import import_dialogs
from herder.core.workspace import Workspace


def test_a_prompts_seed_dialog_has_the_answer_that_wins_most():
    games = [("q", "b", "c"), ("q", "a", "b"), ("q", "a", "c"), ("other", "x", "y")]
    rows = [dict(zip(("prompt", "chosen", "rejected"), game, strict=True)) for game in games]
    rows[-1]["edited"] = "z"
    assert [row["completion"][0]["content"] for row in best_answers(list(map(read_preference, rows)))] == ["a", "z"]


@pytest.mark.parametrize(
    ("sizes", "wanted"),
    [
        ({"seed": 900, "safety": 100, "sampled": 0}, {"seed": 750, "safety": 250, "sampled": 0}),
        ({"seed": 900, "safety": 10, "sampled": 0}, {"seed": 120, "safety": 40, "sampled": 0}),
        ({"seed": 400, "safety": 100, "sampled": 300}, {"seed": 300, "safety": 100, "sampled": 400}),
    ],
)
def test_a_mix_has_its_shares_and_repeats_no_source_more_than_four_times(sizes, wanted):
    assert apportion(sizes, {"seed": 3, "safety": 1, "sampled": 4}) == wanted


def test_a_mix_repeats_evenly_and_counts_what_it_leaves_out(tmp_path, jsonl):
    workspace, parts = Workspace(tmp_path), {}
    for name, size in {"seed": 30, "safety": 10}.items():
        rows = [{"prompt": f"{name} {n}", "completion": "Yes."} for n in range(size)]
        parts[name] = [import_dialogs(workspace, [jsonl(f"{name}.jsonl", rows)])]
    mixed = mix_dialogs(workspace, parts, {"seed": 1, "safety": 1}, 0)
    times = Counter(row["messages"][0]["content"] for row in rows_of([mixed], "dialogs"))
    assert Counter((text.split()[0], n) for text, n in times.items()) == {("seed", 1): 20, ("safety", 2): 10}
    assert mixed.counts == {"read": 40, "kept": 30, "dropped": {"downsampled": 10}}
