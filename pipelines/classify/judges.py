"""A judge is a classifier's models with the rule by which documents pass. A cascade is two judges."""

from dataclasses import dataclass, field

from ...core.recipe.classifiers import EACH, OTHER, Scorer, Screen
from ...core.workspace import Workspace
from .models import Model, find_classifier


@dataclass(frozen=True)
class Judge:
    setting: str
    column: str
    """Where the ledger holds its scores."""
    config: Screen
    models: dict[str, Model]
    """By language. `OTHER` stands for all."""
    cutoffs: dict[str, int] = field(default_factory=dict)
    """The lowest rank key of each language's top share, once that is known."""

    def top(self, language: str) -> float | None:
        return self.config.top.get(language, self.config.top.get(OTHER))


def find_judges(workspace: Workspace, role: str, config: Scorer) -> list[Judge]:
    def judge(part: Screen, setting: str, column: str) -> Judge:
        languages = [language.lower() for language in config.languages] or [OTHER]
        names = {language: part.model and part.model.replace(EACH, language) for language in languages}
        found = {name: find_classifier(workspace, name, config.max_tokens) for name in set(names.values())}
        return Judge(setting, column, part, {language: found[name] for language, name in names.items()})

    last = judge(config, f"corpus.{role}", role if role == "quality" else f"{role}_score")
    return [judge(config.cascade, f"corpus.{role}.cascade", f"{role}_cascade"), last] if config.cascade else [last]
