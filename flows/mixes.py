"""From tokens to a mix for each phase of training, and to the card that describes it all."""

from dataclasses import dataclass
from typing import Any

from ..core import schedule
from ..core.artifacts import Artifact, Draft, Outcome, Source, Step, digest
from ..core.card import HEAD, data_card
from ..core.recipe.mix import Mix
from ..core.recipe.pretrain import Pretrain
from ..core.storage import copy_file
from ..core.workspace import Workspace
from ..pipelines.decontaminate.stages import REPORT, report_of
from ..pipelines.tokens.stages import check_budget, weigh_mix

CARD = "README.md"


@dataclass
class Mixes:
    phases: dict[str, Artifact]
    budget: Artifact

    def summary(self) -> dict[str, Any]:
        """The first phase's figures stand at the top, too."""
        phases = {name: mix.metrics for name, mix in self.phases.items()}
        return phases["initial"] | {"phases": phases, "budget": self.budget.metrics}


def make_mixes(
    workspace: Workspace, config: Mix, pretrain: Pretrain | None, tokens: Source, initial: Artifact | None = None
) -> Mixes:
    """Without `pretrain` to say which phases there are, they are those that have weights."""
    budgets, weights = schedule.budgets(pretrain, config), config.phases()
    made = {"initial": initial or weigh_mix(workspace, config, tokens)}
    for name in weights:
        if name not in made and (name in budgets if pretrain else getattr(config, name, True)):
            same = [own for own in made if [*weights[own].items()] == [*weights[name].items()] and name != "annealing"]
            made[name] = made[same[0]] if same else weigh_mix(workspace, config, tokens, name)
    return Mixes(made, check_budget(workspace, config, tokens, made, budgets))


def describe_corpus(workspace: Workspace, corpus: Artifact, tokens: Artifact | None, mixes: Mixes | None) -> Artifact:
    def work(draft: Draft) -> Outcome:
        card = data_card(corpus.metrics, tokens.metrics if tokens else None, mixes.summary() if mixes else None)
        (draft.path / CARD).write_text(HEAD + card, encoding="utf-8")
        if report := report_of(workspace, corpus):
            copy_file(report, draft.path / REPORT)
        return {}

    inputs: dict[str, Any] = {"corpus": corpus.key, "tokens": tokens and tokens.key}
    inputs |= {"mix": [own.key for own in [*mixes.phases.values(), mixes.budget]]} if mixes else {}
    return workspace.build("data card", Step("card", 1, inputs=inputs), work)


def describe_mixes(workspace: Workspace, manifest: dict[str, Any], mixes: Mixes) -> Artifact:
    """`manifest` is that of the corpus's folder, if it has one."""
    corpus = manifest["metrics"] if manifest.get("stage") == "corpus" else manifest.get("corpus")

    def work(draft: Draft) -> Outcome:
        (draft.path / CARD).write_text(data_card(corpus, manifest.get("tokens"), mixes.summary()), encoding="utf-8")
        return {}

    inputs = {"corpus": digest(corpus), "mix": [own.key for own in [*mixes.phases.values(), mixes.budget]]}
    return workspace.build("data card", Step("card", 1, inputs=inputs), work)
