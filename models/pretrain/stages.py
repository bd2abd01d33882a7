"""Pretraining as up to three artifacts, so that a change to a late stage keeps the earlier ones."""

from functools import partial
from typing import Any

from ...core import schedule
from ...core.artifacts import Artifact, Draft, Outcome, Source, Step
from ...core.errors import UserError
from ...core.recipe.pretrain import Pretrain
from ...core.workspace import Workspace
from ..hardware import choose_hardware

TITLES = {"initial": "initial stage", "long_context": "long context", "annealing": "annealing"}


def check_supply(config: Pretrain, mixes: dict[str, Artifact], max_epochs: float) -> None:
    """Refuse a budget for which some domain would be repeated too often."""
    needed: dict[str, float] = {}
    budgets = {name: sum(phase.tokens for phase in phases) for name, phases in schedule.stages(config).items()}
    for name, budget in budgets.items():
        for domain, weight in mixes[name].metrics["weights"].items():
            needed[domain] = needed.get(domain, 0) + weight * budget
    supply = mixes["initial"].metrics["tokens"]
    epochs, domain = max((tokens / supply[domain], domain) for domain, tokens in needed.items())
    if epochs > max_epochs:
        raise UserError(
            f"Pretraining would go through the {supply[domain]:,} tokens of {domain} {epochs:.1f} times, and "
            f"mix.max_epochs is {max_epochs:g}. This mix allows {int(sum(budgets.values()) * max_epochs / epochs):,} "
            f"tokens in all, and the stages of pretrain ask for {sum(budgets.values()):,}."
        )


def pretrain(
    workspace: Workspace,
    config: Pretrain,
    tokens: Source,
    mix: Artifact,
    annealing_mix: Artifact,
    max_epochs: float,
    seed: int = 0,
) -> list[Artifact]:
    hardware = choose_hardware(workspace.engine)
    mixes = {"initial": mix, "long_context": mix, "annealing": annealing_mix}

    def work(name: str, earlier: Artifact | None, draft: Draft) -> Outcome:
        check_supply(config, mixes, max_epochs)
        from .loop import Stage

        return Stage(name, config, tokens, mixes[name], earlier, seed, hardware).run(draft)

    done: list[Artifact] = []
    settings: dict[str, Any] = config.keyed()
    for name in schedule.stages(config):
        earlier = done[-1] if done else None
        own = {key: settings[key] for key in ([name] if earlier else ["model", "optimizer", name])}
        inputs = {"tokens": tokens.key, "mix": mixes[name].key, "model": earlier and earlier.key}
        step = Step("pretrain", 1, own | {"seed": seed, "precision": hardware.precision}, inputs)
        done.append(workspace.build(TITLES[name], step, partial(work, name, earlier)))
    return done
