"""`herder scaling fit`: a table of runs, or an earlier sweep, to a law and the settings for a budget."""

from pathlib import Path
from typing import Any

from ...core.artifacts import MANIFEST
from ...core.errors import UserError
from ...core.inputs import find_file
from ...core.recipe.scaling import Scaling
from ...core.records import read_records
from ...core.storage import place, read_json
from ...models.scaling.fitting import Fitted, fit_runs
from ...models.scaling.runs import read_runs
from ...models.scaling.sizes import LARGEST, ONE_STAGE, SMALLEST, Design, rounded
from .findings import RUNS, Findings

SWEEP = "scaling-sweep"


def findings_of(
    stage: str, config: Scaling, fitted: Fitted, design: Design | None, check: dict[str, Any] | None = None
) -> Findings:
    """Without the `design` of a sweep, the table's parameters are taken for those outside the embeddings."""
    result, notices, settings = fitted.result, fitted.notices, None
    if not SMALLEST <= result["params"] <= LARGEST:
        notices = [*notices, f"There are no settings, since no model has {result['params']:.3g} parameters."]
    elif design:
        settings = {"pretrain": design.spend(result["budget"], result["tokens"]) | ONE_STAGE}
    else:
        sized = {"size": rounded(result["params"]), "initial": {"tokens": rounded(result["tokens"])}}
        settings = {"pretrain": sized | ONE_STAGE}

    def draw(folder: Path) -> None:
        from ...models.scaling import plots

        plots.draw_law(folder / "law.svg", fitted, check)
        if result["benchmarks"]:
            plots.draw_benchmarks(folder / "benchmarks.svg", fitted)

    tables = {"budgets.csv": result["budgets"]} if result["budgets"] else {"fitted.csv": fitted.against_surface()}
    keyed = config.keyed("mix", "probe") if stage == SWEEP else config.fit.keyed()
    return Findings(stage, keyed, result | {"settings": settings}, fitted.runs.counts, notices, draw, tables)


def fit_table(name: str, config: Scaling) -> Findings:
    design = None
    if "://" not in name and (folder := place(name)).is_dir():
        manifest = read_json(folder / MANIFEST) if (folder / MANIFEST).is_file() else {}
        if manifest.get("stage") != SWEEP:
            raise UserError(f"{name} is a folder, and not the output of `herder scaling sweep`. Name a table of runs.")
        name, design = str(folder / RUNS), Design(**manifest["design"])
    file = find_file(name)
    runs = read_runs(file.name, read_records(file), config.fit.drop_highest)
    findings = findings_of("scaling-fit", config, fit_runs(file.name, runs, config.fit, config.budget), design)
    findings.config |= {"table": file.fingerprint}
    return findings
