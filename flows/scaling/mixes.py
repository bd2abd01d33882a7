"""`herder scaling mix`: small models on candidate mixes, and larger ones on the best and on the present mix."""

import math
from collections import Counter
from pathlib import Path
from statistics import fmean
from typing import Any

from ...core.artifacts import Artifact, Source
from ...core.documents import tally
from ...core.errors import UserError
from ...core.recipe.pretrain import Pretrain
from ...core.recipe.scaling import PRESENT
from ...core.recipe.schema import Recipe
from ...core.workspace import Workspace
from ...models.scaling.noise import compare
from ...models.scaling.sizes import nearest, rounded
from .findings import RUNS, Findings
from .lab import Lab, Measured, mean_losses, tidy

USUAL_TOKENS, VARIED_GROUPS = 400_000, 8


def variations(weights: dict[str, float]) -> dict[str, dict[str, float]]:
    """Each of the largest groups doubled, and halved. Of two groups, doubling one is halving the other."""
    varied = [group for group, weight in Counter(weights).most_common(VARIED_GROUPS) if weight]
    if len(varied) < 2:
        raise UserError(
            f"The mix has one group, {varied[0]}, so there is nothing to vary. Group by another facet, as in "
            "--set mix.by=source, or name scaling.mix.candidates."
        )
    candidates = {}
    for word, factor in (("more", 2), ("less", 0.5))[: len(varied) - 1]:
        for group in varied:
            candidates[f"{word} {group}"] = tidy(weights | {group: factor * weights[group]})
    return candidates


def target_of(lab: Lab) -> dict[str, float]:
    """Weighting the groups as the present mix does would favour it."""
    given = lab.config.mix.target
    if unknown := [group for group in given if group not in lab.held_out]:
        raise UserError(
            f"scaling.mix.target names {', '.join(unknown)}, and the groups with held-out documents are: "
            f"{', '.join(lab.held_out)}."
        )
    return given or {group: 1.0 for group in lab.held_out if lab.named_weights().get(group, 1)}


def weigh_candidate(_: Workspace, lab: Lab, name: str, weights: dict[str, float]) -> tuple[Artifact, int]:
    try:
        mix = lab.weigh(weights)
        return mix, lab.most_tokens(mix)
    except UserError as error:
        raise UserError(str(error).replace("mix.weights", f"scaling.mix.candidates.{name}")) from None


def trial(_: Workspace, lab: Lab, config: Pretrain, mix: Artifact, seed: int, target: dict[str, float]) -> Measured:
    return lab.measure(lab.train(config, mix, seed), target)


def plan_runs(lab: Lab, most: int) -> tuple[Pretrain, Pretrain]:
    """The small run, and the larger, whose model and tokens grow alike. By default a group can still be doubled."""
    config, design = lab.config.mix, lab.design
    growth = math.sqrt(config.check)
    tokens = config.tokens or rounded(min(USUAL_TOKENS, most / growth / 2.2))
    small = design.model(config.size) if config.size else nearest(design.models, "usual_tokens", tokens)
    large = nearest(
        [own for own in design.models if own.size > small.size], "flops_per_token", growth * small.flops_per_token
    )
    longer = config.check * tokens * small.flops_per_token / large.flops_per_token
    return lab.plan(design.settings(small.size, tokens)), lab.plan(design.settings(large.size, longer))


def search_mixes(workspace: Workspace, recipe: Recipe, corpus: Source) -> Findings:
    config = recipe.scaling.mix
    lab = Lab(workspace, recipe, corpus, config.tokens or USUAL_TOKENS)
    target = target_of(lab)
    candidates = config.candidates or variations(lab.named_weights())
    mixes, most = {PRESENT: lab.mix}, {PRESENT: lab.most_tokens(lab.mix)}
    for name, weights in candidates.items():
        mixes[name], most[name] = workspace.flow(name, weigh_candidate, lab, name, weights)
    small, large = plan_runs(lab, most[PRESENT])
    needed = max(own.initial.tokens for own in (small, large))
    scarce = [name for name in mixes if most[name] < needed]
    reasons = [
        f"{name} gives {most[name]:,} tokens within mix.max_epochs, and a run needs {needed:,}" for name in scarce
    ]
    if PRESENT in scarce or len(scarce) == len(candidates):
        raise UserError(f"There is nothing to compare: {'; '.join(reasons)}. Lower scaling.mix.tokens.")
    lab.notices += [f"Left out: {reason}." for reason in reasons]

    def run(name: str, plan: Pretrain, seed: int, title: str) -> Measured:
        found = workspace.flow(title, trial, lab, plan, mixes[name], seed, target)
        rows.append({"mix": name, "seed": seed, "size": plan.size, "tokens": plan.initial.tokens} | found.columns())
        return found

    rows: list[dict[str, Any]] = []
    tried = {name: run(name, small, recipe.seed, name) for name in mixes if name not in scarce}
    ranking = sorted(tried, key=lambda name: tried[name].loss)
    best = next(name for name in ranking if name != PRESENT)
    larger = {
        name: [run(name, large, seed, f"larger, {name}, seed {seed}") for seed in lab.seeds(config.seeds)]
        for name in (best, PRESENT)
    }
    losses = {name: [own.loss for own in runs] for name, runs in larger.items()}
    check = compare(losses[best], losses[PRESENT], recipe.scaling.confidence)
    check |= {"candidate": best, "size": large.size, "tokens": large.initial.tokens, "seeds": config.seeds}
    check["mixes"] = [{"name": n, "loss": fmean(losses[n]), "losses": mean_losses(own)} for n, own in larger.items()]
    chosen = best if fmean(losses[best]) < fmean(losses[PRESENT]) else PRESENT
    result: dict[str, Any] = {"best": chosen, "size": small.size, "tokens": small.initial.tokens, "target": target}
    result["ranking"] = [
        {"name": name, "weights": mixes[name].metrics["weights"], "max_tokens": most[name]}
        | {"loss": tried[name].loss, "losses": tried[name].losses}
        for name in ranking
    ]
    weights = candidates.get(chosen) or recipe.mix.weights or tidy(lab.weights)
    result |= {"check": check, "confidence": recipe.scaling.confidence, "settings": {"mix": {"weights": weights}}}

    def draw(folder: Path) -> None:
        from ...models.scaling.plots import draw_differences

        small_runs = {name: [tried[name].columns()] for name in ranking}
        draw_differences(folder / "mixes.svg", small_runs, PRESENT)
        draw_differences(folder / "check.svg", {n: [r.columns() for r in own] for n, own in larger.items()}, PRESENT)

    counts = tally(len(tried), {"too_few_tokens": len(scarce)})
    keyed = recipe.scaling.keyed("fit", "sweep", "probe")
    return Findings("scaling-mix", keyed, result, counts, lab.notices, draw, {RUNS: rows})
