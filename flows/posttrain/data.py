"""The files that a recipe names, read and checked before any round starts."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from ...core.artifacts import Artifact, Source
from ...core.batches import derive_dialogs
from ...core.imports import import_dialogs, import_preferences, import_prompts
from ...core.inputs import Function, find_model
from ...core.recipe.posttrain import Posttrain
from ...core.recipe.schema import Recipe
from ...core.workspace import Workspace
from ...models.evaluate.layouts import layout_for
from ...models.synthetic.stages import Checks, import_material
from ...models.verify.finding import find_verifier


@dataclass(frozen=True)
class RoundData:
    prompts: Artifact
    preferences: Artifact | None
    dialogs: dict[str, Artifact]
    """By their name in the mix."""
    material: list[Artifact]
    """What each synthetic source works from."""
    reward_model: Source | None


@dataclass(frozen=True)
class Data:
    prompts: Artifact
    """Its held-out prompts serve every round."""
    rounds: list[RoundData]
    checks: Checks

    @property
    def rule(self) -> Function | None:
        return self.checks.rule


def gather_data(workspace: Workspace, recipe: Recipe) -> Data:
    config = recipe.posttrain or Posttrain()
    rule = find_verifier(config.rule, recipe.eval.sandbox) if config.rule else None
    reading: dict[str, Any] = {"limit": config.limit, "skip": config.skip_bad_rows}
    import_asked = partial(import_prompts, layout=layout_for(config.rule))
    prompts = import_asked(workspace, config.prompts or config.preferences.files, config.evaluation.prompts, **reading)

    def once(read: Callable[..., Artifact]) -> Callable[..., Artifact]:
        """Rounds mostly name the same files."""
        return cache(partial(read, workspace, prompts=prompts, **reading))

    read_prompts = once(import_asked)
    read_dialogs = once(import_dialogs)
    read_preferences = once(import_preferences)
    read_material = once(import_material)
    derive, find_reward = cache(partial(derive_dialogs, workspace)), cache(find_model)

    def read_pairs(settings: Posttrain) -> Artifact:
        return read_preferences(settings.preferences.files, settings.preferences.validation)

    def gather(own: Posttrain) -> RoundData:
        named = {"seed": own.dialogs, "curated": own.curated, "safety": own.safety}
        dialogs = {name: read_dialogs(files) for name, files in named.items() if files}
        if not own.dialogs and config.preferences.files:
            dialogs = {"seed": derive(read_pairs(config))} | dialogs
        return RoundData(
            prompts if own.prompts == config.prompts else read_prompts(own.prompts),
            read_pairs(own) if own.preferences.files else None,
            dialogs,
            [read_material(source, config.rule) for source in own.synthetic],
            find_reward(own.reward_model) if own.reward_model else None,
        )

    rounds = [gather(config.in_round(number)) for number in range(config.rounds + 1)]
    return Data(prompts, rounds, Checks(rule, recipe.eval.sandbox))
