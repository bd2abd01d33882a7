"""Pretraining as up to three artifacts, so that a change to a late stage keeps the earlier ones."""

from functools import partial
from typing import Any

from ...core import schedule
from ...core.artifacts import Artifact, Draft, Outcome, Source, Step, digest
from ...core.recipe.mix import Mix
from ...core.recipe.pretrain import Pretrain
from ...core.workspace import Workspace
from ..hardware import choose_hardware

TITLES = {"initial": "initial stage", "long_context": "long context", "annealing": "annealing"}


def pretrain(
    workspace: Workspace, config: Pretrain, mix: Mix, tokens: Source, mixes: dict[str, Artifact], seed: int = 0
) -> list[Artifact]:
    """`mixes` has one for each of `mix`'s phases that training reaches."""
    hardware, phases = choose_hardware(workspace.engine), schedule.mixed_stages(config, mix)

    def work(name: str, earlier: Artifact | None, draft: Draft) -> Outcome:
        from .loop import Stage

        return Stage(name, config, phases, tokens, mixes, earlier, seed, hardware).run(draft)

    done: list[Artifact] = []
    settings: dict[str, Any] = config.keyed()
    for name in phases:
        earlier = done[-1] if done else None
        own = {key: settings[key] for key in ([name] if earlier else ["model", "optimizer", name])}
        keys = [mixes[phase.mix].key for phase in phases[name]]
        data = keys[0] if len(set(keys)) == 1 else digest(keys, [phase.steps for phase in phases[name]])
        inputs = {"tokens": tokens.key, "mix": data, "model": earlier and earlier.key}
        step = Step("pretrain", 2, own | {"seed": seed, "precision": hardware.precision}, inputs)
        done.append(workspace.build(TITLES[name], step, partial(work, name, earlier)))
    return done
