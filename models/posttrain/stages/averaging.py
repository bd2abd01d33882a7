"""The stage that averages models."""

import math
from collections.abc import Sequence

from ....core.artifacts import Artifact, Draft, Outcome, Source
from ....core.errors import UserError
from ....core.jsonl import read_jsonl
from ....core.workspace import Workspace
from ...steps import model_step


def average_models(
    workspace: Workspace,
    models: Sequence[Source],
    weights: Sequence[float] | None = None,
    checks: Source | None = None,
    greedy: bool = False,
) -> Artifact:
    """Their weighted mean, or the plain mean of those that a greedy search keeps. `checks` is a file to measure on."""
    if len(models) < 2:
        raise UserError("Averaging takes two models or more.")
    if greedy and (weights or not checks):
        raise UserError("--greedy chooses by the score on --eval, so it needs that, and takes no --weights.")
    given = list(weights or [1.0] * len(models))
    if len(given) != len(models) or not (min(given) >= 0 and 0 < sum(given) < math.inf):
        raise UserError(f"--weights should be {len(models)} numbers, one for each model, none negative and not all 0.")
    settings = {"weights": None if greedy else [weight / sum(given) for weight in given]}
    step, hardware = model_step(workspace, "average", settings, models=list(models), data=checks)

    def work(draft: Draft) -> Outcome:
        from ..averaging import average

        rows = read_jsonl(checks.path) if checks else []
        if greedy and not rows:
            raise UserError("Greedy averaging chooses by held-out rows, and this stage has none. Set average: mean.")
        return {"metrics": average(draft, models, settings["weights"], rows, hardware)}

    return workspace.build("averaging", step, work)
