"""`herder scaling sweep`, `fit`, `mix` and `probe`."""

from argparse import Namespace
from collections.abc import Callable
from functools import partial
from typing import Any

from ..core.artifacts import Source
from ..core.errors import UserError
from ..core.files.remote import redact
from ..core.inputs import find_tokens
from ..core.recipe.corpus import Corpus
from ..core.recipe.schema import Recipe
from ..core.workspace import Workspace
from ..flows.scaling.findings import Findings, record
from ..models.pretrain.endings import Diverged
from . import findings as display
from .options import hand_over, recipe_from, report, workspace_for

Show = Callable[[dict[str, Any]], None]


def conclude(options: Namespace, recipe: Recipe, find: Callable[[Workspace], Findings], show: Show) -> None:
    """The findings stand at the top of the manifest, so `--json` has them in one place with `--out` and without."""
    with workspace_for(options, recipe) as workspace:
        result = (findings := find(workspace)).summary()
        if options.out:
            made = record(workspace, findings)
            result = hand_over(options, made.manifest | {"metrics": {}} | result, made.files())
    report(options, result, partial(display.findings, show, options.out))


def experiment(
    options: Namespace, recipe: Recipe, flow: Callable[[Workspace, Recipe, Source], Findings], show: Show
) -> None:
    tokens = find_tokens(options.corpus)
    try:
        conclude(options, recipe, lambda workspace: flow(workspace, recipe, tokens), show)
    except Diverged as error:
        raise Diverged(error.cause, "Set a lower scaling.peak_rate.") from None


def fit(options: Namespace) -> None:
    from ..flows.scaling.fit import fit_table

    settings = {"scaling.fit.method": options.method, "scaling.fit.drop_highest": options.drop_highest}
    recipe = recipe_from(options, settings | {"scaling.budget": options.budget})
    conclude(options, recipe, lambda _: fit_table(options.runs, recipe.scaling), display.law)


def sweep(options: Namespace) -> None:
    from ..flows.scaling.sweep import sweep

    recipe = recipe_from(options, {"scaling.budget": options.budget, "scaling.tasks": options.task})
    experiment(options, recipe, sweep, display.law)


def mix(options: Namespace) -> None:
    from ..flows.scaling.mixes import search_mixes

    experiment(options, recipe_from(options), search_mixes, display.mixes)


def read_candidates(options: Namespace) -> dict[str, Corpus]:
    """Each is read as it is, as by `herder extract`, under the name that it was given by."""
    from .corpora import corpus_recipe

    candidates: dict[str, Corpus] = {}
    for inputs in options.candidate:
        names = list(map(redact, inputs))
        name = " + ".join(names) if len(names) <= 2 else f"{names[0]} + {len(names) - 1} more"
        if name in candidates:
            raise UserError(f"--candidate {name} is given twice.")
        recipe = corpus_recipe(Namespace(**vars(options), inputs=inputs, limit=None), ())
        assert recipe.corpus
        candidates[name] = recipe.corpus
    return candidates


def probe(options: Namespace) -> None:
    from ..flows.scaling.probe import probe

    recipe = recipe_from(options, {"scaling.probe.start": options.model, "scaling.tasks": options.task})
    experiment(options, recipe, partial(probe, candidates=read_candidates(options)), display.probe)


def scaling_command(options: Namespace) -> None:
    {"sweep": sweep, "fit": fit, "mix": mix, "probe": probe}[options.action](options)
