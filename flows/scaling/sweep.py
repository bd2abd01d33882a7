"""`herder scaling sweep`: IsoFLOP lines, their fit, and a larger run that tests it."""

import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from ...core.artifacts import Source
from ...core.errors import UserError
from ...core.progress import announce
from ...core.recipe.scaling import Sweep
from ...core.recipe.schema import Recipe
from ...core.workspace import Workspace
from ...models.pretrain.endings import Diverged
from ...models.scaling.fitting import Fitted, fit_runs
from ...models.scaling.isoflop import Line
from ...models.scaling.runs import read_runs
from ...models.scaling.shards import count_vocabulary
from ...models.scaling.sizes import Design, Model, ladder, nearest, rounded
from .findings import RUNS, Findings
from .fit import SWEEP, findings_of
from .lab import Lab, tasks_of

Row = dict[str, Any]
FEWEST_STEPS = 20
BUDGETS, RATIOS = 4, (2, 1.7, 1.4)
ROOM = 7
"""The longest runs were measured to have so many times the tokens that are guessed for the last budget."""


def small_run(_: Workspace, lab: Lab, settings: dict[str, Any]) -> Row:
    config = lab.plan(settings)
    shape = config.model
    vocabulary = lab.design.vocabulary
    tokens = config.initial.tokens
    per_token = shape.flops_per_token(vocabulary, lab.design.length)
    row = {"flops": per_token * tokens, "params": per_token / 6, "tokens": tokens, "loss": None}
    row |= {"size": config.size, "layers": shape.layers, "width": shape.width}
    row |= {"batch_tokens": config.initial.ramp[0].batch_tokens, "peak_rate": config.optimizer.peak_rate}
    try:
        return row | lab.measure(lab.train(config, lab.mix, lab.recipe.seed), lab.weights).columns()
    except Diverged:
        lab.notices.append(f"Size {config.size:,} diverged on {tokens:,} tokens. Set a lower scaling.peak_rate.")
        return row


def line_through(budget: float, rows: list[Row]) -> Line:
    finished = [row for row in rows if row["loss"]]
    return Line(budget, *(np.array([row[name] for row in finished], float) for name in ("tokens", "loss")))


def isoflop_line(workspace: Workspace, lab: Lab, budget: float, guess: float, most: int) -> list[Row]:
    """Begin around the guessed tokens, and go on to the side on which the lowest loss has too few runs."""
    config, design = lab.config.sweep, lab.design
    batch = design.batch_at(budget)
    rungs = ladder(design.models, config.spacing)
    rungs = [own for own in rungs if FEWEST_STEPS * batch <= budget / own.flops_per_token <= most - batch]
    if len(rungs) < 3:
        lab.notices.append(
            f"The budget of {budget:.3g} FLOPs is left out: fewer than three sizes spend it in {FEWEST_STEPS} steps or "
            f"more, and within the {most:,} tokens that mix.max_epochs allows."
        )
        return []
    middle = rungs.index(nearest(rungs, "flops_per_token", budget / guess))
    first = max(0, min(middle - config.sizes // 2, len(rungs) - config.sizes))

    def run(model: Model) -> Row:
        settings = design.settings(model.size, budget / model.flops_per_token, batch)
        return workspace.flow(f"size {model.size:,}", small_run, lab, settings)

    rows = list(map(run, rungs[first : first + config.sizes]))
    for _ in range(config.extra_sizes):
        if len((line := line_through(budget, rows)).loss) < 3 or not (side := line.wanting):
            break
        if side > 0 and first > 0:
            first -= 1
            rows.insert(0, run(rungs[first]))
        elif side < 0 and first + len(rows) < len(rungs):
            rows.append(run(rungs[first + len(rows)]))
        else:
            if line.beyond > 0 and rungs[0] != design.models[0]:
                lab.notices.append(f"At {budget:.3g} FLOPs, a smaller model needs more than mix.max_epochs allows.")
            break
    return rows


def default_budgets(design: Design, most: int) -> list[float]:
    """From the least at which the best size should have smaller ones beside it.

    A small corpus gets closer budgets, and not lower ones, at which the smallest model would be the best.
    """
    least = rounded(ladder(design.models, Sweep().spacing)[2].usual_flops, 1)
    for ratio in RATIOS:
        budgets = [float(rounded(least * ratio**step, 2)) for step in range(BUDGETS)]
        if ROOM * design.usual_tokens(budgets[-1]) <= most:
            break
    return budgets


def check_prediction(workspace: Workspace, lab: Lab, fitted: Fitted, budget: float, most: int) -> Row | None:
    settings = lab.design.spend(budget, fitted.law.tokens(budget))
    if (tokens := settings["initial"]["tokens"]) > most:
        lab.notices.append(f"There is no larger run: it needs {tokens:,} tokens, and mix.max_epochs allows {most:,}.")
        return None
    if not (row := workspace.flow("larger run", small_run, lab, settings))["loss"]:
        return None
    predicted = fitted.law.loss(row["flops"])
    return row | {"predicted_loss": predicted, "error": predicted / row["loss"] - 1}


def sweep(workspace: Workspace, recipe: Recipe, corpus: Source) -> Findings:
    config, rough = recipe.scaling, Design(count_vocabulary(Path(corpus.path)), 0)
    shortest = rough.usual_tokens(min(config.sweep.budgets, default=1))
    lab = Lab(workspace, recipe, corpus, shortest, tasks_of(workspace, recipe))
    most, rows = lab.most_tokens(lab.mix), list[Row]()
    budgets = config.sweep.budgets or default_budgets(lab.design, most)
    planned = config.sweep.sizes * sum(budgets) + (config.sweep.check or 0) * budgets[-1]
    announce("sweep", f"{', '.join(f'{own:.3g}' for own in budgets)} FLOPs a run, and about {planned:.2g} in all")
    surplus = 1.0
    for budget in budgets:
        usual = lab.design.usual_tokens(budget)
        rows += (found := workspace.flow(f"{budget:.3g} FLOPs", isoflop_line, lab, budget, surplus * usual, most))
        if len((line := line_through(budget, found)).loss) >= 3:
            surplus = math.exp(line.vertex[0]) / usual
    try:
        runs = read_runs("The sweep", ((RUNS, row) for row in rows), config.fit.drop_highest)
        fitted = fit_runs("The sweep", runs, config.fit, config.budget)
    except UserError as error:
        advice = "Finished runs are kept. Change scaling.sweep.budgets, or add text to the corpus."
        raise UserError("\n  ".join([str(error), *lab.notices, advice])) from None
    multiple = config.sweep.check
    check = check_prediction(workspace, lab, fitted, multiple * budgets[-1], most) if multiple else None
    epochs = max(row["tokens"] for row in [*rows, *filter(None, [check])]) * recipe.mix.max_epochs / most
    if epochs > 1:
        lab.notices.append(f"The longest run went through some text {epochs:.1f} times, which favours shorter runs.")
    findings = findings_of(SWEEP, config, fitted, lab.design, check)
    findings.result |= {"check": check, "runs": rows, "design": asdict(lab.design)}
    findings.tables[RUNS] = rows
    findings.notices += lab.notices
    return findings
