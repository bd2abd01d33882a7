"""The checks that stand between a build and its publication."""

from collections.abc import Iterator
from typing import Any, TypedDict

from ...core.recipe.unattended import Checks
from .change import drift


class Check(TypedDict):
    setting: str
    value: float
    limit: float
    passed: bool


def at_least(setting: str, value: float, limit: float | None) -> list[Check]:
    return [] if limit is None else [Check(setting=setting, value=value, limit=limit, passed=value >= limit)]


def at_most(setting: str, value: float, limit: float | None) -> list[Check]:
    return [] if limit is None else [Check(setting=setting, value=value, limit=limit, passed=value <= limit)]


def drops_by_name(corpus: dict[str, Any]) -> dict[str, int]:
    """Of each reason and each step."""
    return corpus["counts"]["dropped"] | {name: own["read"] - own["kept"] for name, own in corpus["funnel"].items()}


def run_checks(config: Checks, build: dict[str, Any], last: dict[str, Any] | None) -> Iterator[Check]:
    """`build` and `last` are summaries."""
    corpus = build["corpus"]
    read, kept = corpus["counts"]["read"], corpus["counts"]["kept"]
    yield from at_least("min_documents", kept, config.min_documents)
    yield from at_least("min_tokens", build.get("tokens", {}).get("tokens", 0), config.min_tokens)
    yield from at_most("max_drop_rate", (read - kept) / read, config.max_drop_rate)
    for name, limit in config.max_drop_rates.items():
        yield from at_most(f"max_drop_rates.{name}", drops_by_name(corpus).get(name, 0) / read, limit)
    for language, bounds in config.languages.items():
        share = corpus.get("languages", {}).get(language.lower(), 0) / kept
        yield from at_least(f"languages.{language}.min", share, bounds.min or None)
        yield from at_most(f"languages.{language}.max", share, bounds.max if bounds.max < 1 else None)
    if last:
        before = last["corpus"]["counts"]["kept"]
        yield from at_most("max_shrink", max(0, before - kept) / before, config.max_shrink)
        for name, moved in drift(last["corpus"], corpus).items():
            yield from at_most(f"max_drift ({name})", moved, config.max_drift)
