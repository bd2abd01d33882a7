"""From a table of runs to the size, the tokens, the loss and the benchmarks' scores for a budget."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...core.errors import UserError
from ...core.recipe.scaling import Fit
from .downstream import predict_benchmark
from .isoflop import Line, budgets_of, fit_lines, lie_on_lines, line_of, resample_lines
from .law import Law, interval
from .parametric import Surface, obstacle
from .runs import SIZES, Runs

DEFAULT_REACH = 10


@dataclass
class Fitted:
    runs: Runs
    law: Law
    lines: list[Line]
    """Those left out too. The parametric fit has none."""
    result: dict[str, Any]
    notices: list[str]

    def against_surface(self) -> list[dict[str, float]]:
        """Each run, with the loss that the parametric fit gives it."""
        runs, own = self.runs, self.result["surface"]
        fitted = own["E"] + own["A"] / runs.params ** own["a"] + own["B"] / runs.tokens ** own["b"]
        rows = np.stack([runs.flops, runs.params, runs.tokens, runs.loss, fitted], 1).tolist()
        return [dict(zip((*SIZES, "loss", "fitted_loss"), row, strict=True)) for row in sorted(rows)]


def describe_lines(lines: list[Line], cost: float) -> dict[str, Any]:
    kept, left_out = [], list[dict[str, Any]]()
    for line in lines:
        entry = {"flops": line.flops, "runs": len(line.loss)}
        if line.fault:
            left_out.append(entry | {"reason": line.fault})
        else:
            tokens, loss = float(np.exp(line.vertex[0])), line.vertex[1]
            kept.append(entry | {"tokens": tokens, "params": line.flops / cost / tokens, "loss": loss})
    return {"budgets": kept, "left_out": left_out}


def fit_runs(name: str, runs: Runs, config: Fit, budget: float | None) -> Fitted:
    """`name` is the table's, for messages."""
    chance, budgets = np.random.default_rng(0), budgets_of(runs, config.tolerance)
    by_lines = lie_on_lines(runs, budgets) if config.method == "auto" else config.method == "isoflop"
    lines = [line_of(runs, own) for own in budgets] if by_lines else []
    details = describe_lines(lines, runs.cost)
    notices = [f"The budget of {own['flops']:.3g} FLOPs is left out: {own['reason']}." for own in details["left_out"]]
    if by_lines:
        if len(sound := [line for line in lines if not line.fault]) < 2:
            problem = f"{name}: the power law needs the minima of two budgets, and has {len(sound)}."
            raise UserError(" ".join([problem, *notices[:10], "Add runs, or try --method parametric."]))
        law = fit_lines(sound)
        draws = list(resample_lines(sound, config.resamples, chance))
        # A budget with too few runs for a parabola may be a compute-optimal model, trained alone.
        budgets = [own for own, line in zip(budgets, lines, strict=True) if len(own) < 3 or not line.fault]
    else:
        if cause := obstacle(runs):
            raise UserError(f"{name}: the parametric fit, for runs that are not on IsoFLOP lines, fails: {cause}.")
        if not (surface := Surface(runs)).falls:
            raise UserError(f"{name}: the loss does not fall with both parameters and tokens, so no size is the best.")
        law = surface.law(surface.constants)
        draws = list(surface.resample(config.resamples, chance))
        details["surface"] = surface.describe()
    budget = budget or float(f"{DEFAULT_REACH * runs.flops.max():.2g}")
    best = law.at(budget, runs.cost)
    drawn = [draw.at(budget, runs.cost) for draw in draws]
    benchmarks = {
        name: predict_benchmark(runs, budgets, scores, budget, config.resamples, chance)
        for name, scores in runs.benchmarks.items()
    }
    notices += [f"{name} is not fully predicted: {own['note']}." for name, own in benchmarks.items() if own["note"]]
    if not 0 < law.alpha < 1:
        notices.append("α is not between 0 and 1, as if more compute called for less of something. Do not trust it.")
    if not 3 <= runs.cost <= 12:
        notices.append(f"The table has {runs.cost:.3g} FLOPs for each parameter and token, where 6 is usual.")
    result: dict[str, Any] = {"method": "isoflop" if by_lines else "parametric", "budget": budget, **best}
    result |= {"intervals": {name: interval([own[name] for own in drawn]) for name in best}}
    result |= {"reach": budget / float(runs.flops.max()), **details, "benchmarks": benchmarks}
    return Fitted(runs, law, lines, result, notices)
