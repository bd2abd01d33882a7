import csv
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import minimize_scalar

from herder.core.inputs import find_tokens
from herder.core.recipe.load import load_recipe
from herder.core.schedule import stages
from herder.core.workspace import Workspace
from herder.flows.scaling.findings import as_yaml
from herder.flows.scaling.lab import Lab, Measured, tasks_of
from herder.flows.scaling.sweep import small_run
from herder.models.pretrain.endings import Diverged
from herder.models.scaling.sizes import ONE_STAGE

PLENTY = "--set=mix.max_epochs=1e6"


@pytest.fixture
def world(monkeypatch):
    """Losses come from a formula, by which the best runs have about so many tokens for each parameter."""

    def make(ratio, diverging=None):
        def loss(params, tokens):
            return 2 + 40 / params**0.35 + 40 / (tokens / ratio) ** 0.35

        def measure(lab, config, _):
            if config.size == diverging:
                raise Diverged
            params = config.model.flops_per_token(lab.design.vocabulary, lab.design.length) / 6
            return Measured(loss(params, config.initial.tokens), {}, {})

        monkeypatch.setattr(Lab, "train", lambda _, config, *__: config)
        monkeypatch.setattr(Lab, "measure", measure)
        return lambda flops: minimize_scalar(lambda x: loss(flops / 6 / np.exp(x), np.exp(x)), (10, 20))

    return make


@pytest.mark.parametrize("ratio", [2, 300])
def test_a_sweep_finds_minima_that_are_far_from_its_guess(herder, corpus, world, ratio):
    best, settings = world(ratio), {"sweep": {"budgets": [1e14, 3e14, 1e15, 3e15]}, "fit": {"resamples": 0}}
    found = herder("scaling", "sweep", corpus, "--out=sweep", "--budget=1e17", PLENTY, **settings)
    assert len(found["budgets"]) == 4 and 20 < len(found["runs"]) < 26
    assert found["tokens"] == pytest.approx(np.exp(best(1e17).x), rel=0.1)
    assert found["check"]["flops"] == pytest.approx(1.2e16, rel=1e-3) and abs(found["check"]["error"]) < 0.002
    assert found["check"]["loss"] == pytest.approx(best(1.2e16).fun, rel=0.001)
    again = herder("scaling", "fit", "sweep", "--budget=1e17", fit={"resamples": 0})
    assert (again["tokens"], again["settings"]) == (found["tokens"], found["settings"])
    [[phase]] = stages(load_recipe("sweep/settings.yaml").pretrain).values()
    assert phase.tokens == found["settings"]["pretrain"]["initial"]["tokens"]


def test_a_run_that_diverges_is_counted_and_the_sweep_goes_on(herder, corpus, world):
    world(10, diverging=46_600)
    found = herder("scaling", "sweep", corpus, "--out=sweep", PLENTY, fit={"resamples": 0})
    empty = [row for row in csv.DictReader(Path("sweep/runs.csv").read_text().splitlines()) if not row["loss"]]
    assert len(found["budgets"]) == 4 and found["counts"]["dropped"] == {"no_loss": len(empty)}
    assert "Size 46,600 diverged" in found["printed"]


def test_a_sweep_that_the_corpus_cannot_carry_says_why(herder, corpus, jsonl):
    sweep = ["scaling", "sweep", corpus, "--out=sweep"]
    herder(*sweep, sweep={"budgets": [1e6, 1e7]}, fails="fewer than three sizes spend it")
    herder(*sweep, "--set=mix.validation=0", fails="No document of the mix is held out")
    herder(*sweep, "--task", jsonl("sums.jsonl", [{"question": "1+1?", "answer": "#### 2"}]), fails="of the kind math")


def test_a_runs_settings_give_its_loss_in_herder_pretrain(herder, corpus, jsonl):
    task = jsonl("next.jsonl", [{"question": "a b c", "choices": ["d e", "x b"], "answer": 0}] * 2)
    recipe = load_recipe(None, ["engine.device=cpu", f"scaling.tasks={task}", "mix.weights={general: 3, code: 1}"])
    workspace = Workspace("work", recipe.engine)
    lab = Lab(workspace, recipe, find_tokens(corpus), 1, tasks_of(workspace, recipe))
    row = small_run(workspace, lab, settings := lab.design.spend(1e9, 5000))
    Path("pasted.yaml").write_text(as_yaml({"pretrain": settings | ONE_STAGE}))
    theirs = herder("pretrain", corpus, "--recipe=pasted.yaml", "--set=mix.weights={general: 3, code: 1}", "--out=base")
    losses = theirs["metrics"]["validation_loss"]
    assert row["loss"] == pytest.approx(0.75 * losses["general"] + 0.25 * losses["code"], rel=1e-5)
    assert row["flops"] == theirs["metrics"]["flops"] == pytest.approx(1e9, rel=0.025)
    scores = herder("eval", "base", "--task", task)["tasks"]["next"]
    assert (row["next_nll"], row["next_accuracy"]) == pytest.approx((scores["nll"], scores["accuracy"]), rel=1e-5)
