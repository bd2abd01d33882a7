"""`herder scaling probe`: anneal a half-trained model with a candidate data set, and without, on several seeds."""

import re
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from statistics import fmean
from typing import Any

from ...core.artifacts import Artifact, Draft, Outcome, Source, Step
from ...core.documents import add_counts
from ...core.errors import UserError
from ...core.files.remote import redact
from ...core.recipe.corpus import Corpus
from ...core.recipe.pretrain import Pretrain
from ...core.recipe.schema import Recipe
from ...core.storage import local_copy
from ...core.workspace import Workspace
from ...models.pretrain.stages import anneal
from ...models.scaling.noise import BETTER, compare, spread
from ...models.scaling.shards import CANDIDATE, add_candidate
from ...models.scaling.sizes import nearest, rounded
from ...pipelines.stages import curate
from ...pipelines.tokens.stages import tokenize
from .findings import RUNS, Findings
from .lab import Lab, Measured, mean_losses, tasks_of, tidy

CONTROL, GROUP = "control", f"source={CANDIDATE}"
USUAL_TOKENS = 400_000


@dataclass(frozen=True)
class Arm:
    """What one treatment anneals on."""

    tokens: Source
    mix: Artifact
    about: dict[str, Any]


def plan_run(lab: Lab) -> Pretrain:
    """By default no text of the corpus is read twice, since any new text would then look good.

    Annealing is as long as what went before. A small model's shorter one shows little but which passages it drew.
    """
    config, design = lab.config.probe, lab.design
    once = lab.most_tokens(lab.mix) / lab.recipe.mix.max_epochs
    tokens = config.tokens or rounded(min(USUAL_TOKENS, 0.49 * once))
    settings = design.settings(config.size or nearest(design.models, "usual_tokens", tokens).size, tokens)
    settings["annealing"] = {"tokens": config.annealing_tokens or tokens, "checkpoints": 1}
    if config.start:
        rate = {"peak_rate": design.peak_rate} if design.peak_rate else {}
        settings |= {"start": config.start, "size": None, "model": None, "optimizer": design.optimizer | rate}
    else:
        initial = settings["initial"]
        settings["optimizer"]["decay_steps"] = 2 * initial["tokens"] // initial["ramp"][0]["batch_tokens"]
    epochs = (settings["annealing"]["tokens"] + (0 if config.start else tokens)) / once
    if epochs > lab.recipe.mix.max_epochs:
        raise UserError(
            f"The probe would go through some of the corpus {epochs:.1f} times, and mix.max_epochs is "
            f"{lab.recipe.mix.max_epochs:g}. Lower scaling.probe.tokens or annealing_tokens."
        )
    if epochs > 1:
        lab.notices.append(f"The control goes through some text {epochs:.1f} times, which favours any new text.")
    return lab.plan(settings)


def beside(lab: Lab, group: str) -> dict[str, float]:
    """A group at the candidate's share, and the present mix in the rest."""
    share = lab.config.probe.share
    return {group: share} | {name: (1 - share) * weight for name, weight in lab.named_weights().items()}


def prepare_candidate(workspace: Workspace, lab: Lab, name: str, config: Corpus, wanted: int) -> Arm:
    """`wanted` is the tokens of it that one run anneals on."""
    documents, settings = curate(workspace, config), lab.recipe.mix
    shards = tokenize(workspace, documents, lab.pieces).part("tokens")

    def work(draft: Draft) -> Outcome:
        folders = Path(lab.tokens.path), local_copy(shards.path), draft.path / "tokens"
        return {"metrics": add_candidate(*folders, settings.validation, lab.piece)}

    step = Step("candidate", 1, {"validation": settings.validation}, {"corpus": lab.tokens.key, "tokens": shards.key})
    joined = workspace.build("with the corpus", step, work)
    if wanted > settings.max_epochs * (supply := joined.metrics["tokens"]):
        raise UserError(
            f"{name} has {supply:,} tokens that the corpus does not hold out, a run needs {wanted:,} of it, and "
            f"mix.max_epochs is {settings.max_epochs:g}. Lower scaling.probe.annealing_tokens."
        )
    if held_out := joined.metrics["held_out_documents"]:
        lab.notices.append(f"{held_out:,} documents of {name} are held out of the corpus, and are not trained on.")
    sources = documents.metrics["sources"]
    about = joined.metrics | {"epochs": wanted / supply, "counts": documents.counts}
    about["sources"] = sorted(sources) if sum(sources.values()) == documents.counts["kept"] else None
    return Arm(joined.part("tokens"), lab.weigh(beside(lab, GROUP), "annealing", joined.part("tokens")), about)


def annealed(_: Workspace, lab: Lab, config: Pretrain, half: Artifact | None, arm: Arm, seed: int) -> Measured:
    return lab.measure(anneal(lab.workspace, config, half, arm.tokens, arm.mix, seed), lab.weights)


def one_seed(workspace: Workspace, lab: Lab, config: Pretrain, arms: dict[str, Arm], seed: int) -> dict[str, Measured]:
    half = None if config.start else lab.train(config, lab.mix, seed)
    return {name: workspace.flow(name, annealed, lab, config, half, arm, seed) for name, arm in arms.items()}


def score_of(run: Measured) -> float:
    return fmean(own["nll"] for own in run.benchmarks.values()) if run.benchmarks else run.loss


def judge(runs: dict[str, list[Measured]], arms: dict[str, Arm], confidence: float) -> dict[str, Any]:
    """Each candidate against the control, best first, and each against those below it."""
    scores = {name: list(map(score_of, own)) for name, own in runs.items()}
    ranking = sorted(scores, key=lambda name: fmean(scores[name]))
    names = [name for name in ranking if name != CONTROL]
    tests = len(runs) * (len(runs) - 1) // 2

    def describe(name: str) -> dict[str, Any]:
        own = {"name": name, "score": fmean(scores[name]), "noise": spread(scores[name]), "scores": scores[name]}
        own |= {"loss": fmean(run.loss for run in runs[name]), "losses": mean_losses(runs[name])}
        return own | arms[name].about

    return {
        "measure": "nll" if runs[CONTROL][0].benchmarks else "loss",
        "confidence": confidence,
        "ranking": ranking,
        "control": describe(CONTROL),
        "candidates": [describe(name) | compare(scores[name], scores[CONTROL], confidence, tests) for name in names],
        "pairs": [
            {"name": one, "against": other} | compare(scores[one], scores[other], confidence, tests)
            for one, other in combinations(names, 2)
        ],
    }


def settings_for(lab: Lab, best: dict[str, Any], reading: Corpus, corpus: Source) -> dict[str, Any]:
    """Annealing as it was tried, if the best candidate helps, and otherwise as it is."""
    if best["verdict"] != BETTER:
        return {"mix": {"annealing": lab.recipe.mix.annealing or tidy(lab.named_weights())}}
    if not best["sources"]:
        lab.notices.append(f"{best['name']} has too many sources to list. Give its rows one `source`: candidate.")
    sources = (re.sub(r"[|*?\[\s,]", "?", name) for name in best["sources"] or ["candidate"])
    inputs = (lab.recipe.corpus and lab.recipe.corpus.inputs) or [str(Path(corpus.path).parent)]
    return {
        "corpus": {"inputs": list(map(redact, [*inputs, *reading.inputs]))},
        "mix": {"annealing": tidy(beside(lab, f"source={'|'.join(sources)}"))},
    }


def probe(workspace: Workspace, recipe: Recipe, corpus: Source, candidates: dict[str, Corpus]) -> Findings:
    """`candidates` say how each data set is read."""
    settings = recipe.scaling.probe
    candidates = {f"./{name}" if name == CONTROL else name: reading for name, reading in candidates.items()}
    lab = Lab(workspace, recipe, corpus, settings.tokens or USUAL_TOKENS, tasks_of(workspace, recipe))
    config = plan_run(lab)
    assert config.annealing
    arms = {CONTROL: Arm(lab.tokens, lab.weigh(lab.named_weights(), "annealing"), {})}
    wanted = round(settings.share * config.annealing.tokens)
    for name, reading in candidates.items():
        arms[name] = workspace.flow(name, prepare_candidate, lab, name, reading, wanted)
    workspace.stop_services()
    seeds = lab.seeds(settings.seeds)
    found = [workspace.flow(f"seed {seed}", one_seed, lab, config, arms, seed) for seed in seeds]
    runs = {name: [own[name] for own in found] for name in arms}
    result = judge(runs, arms, recipe.scaling.confidence)
    result |= {"size": config.size, "tokens": 0 if config.start else config.initial.tokens, "seeds": settings.seeds}
    result |= {"annealing_tokens": config.annealing.tokens, "share": settings.share}
    best = result["candidates"][0]
    result["settings"] = settings_for(lab, best, candidates[best["name"]], corpus)

    columns = {name: [run.columns() for run in runs[name]] for name in result["ranking"]}

    def draw(folder: Path) -> None:
        from ...models.scaling.plots import draw_differences

        draw_differences(folder / "probe.svg", columns, CONTROL)

    rows = [{"data": name, "seed": seed} | own for name in arms for seed, own in zip(seeds, columns[name], strict=True)]
    counts = add_counts(arms[name].about["counts"] for name in candidates)
    keyed = recipe.scaling.keyed("fit", "sweep", "mix")
    return Findings("scaling-probe", keyed, result, counts, lab.notices, draw, {RUNS: rows})
