"""From the weights that are asked for and the tokens that there are, to each part's share."""

from collections import Counter
from collections.abc import Collection, Mapping

import numpy as np

from ..errors import UserError
from ..recipe.mix import ALL, conditions
from .grouping import UNKNOWN, Part

ROUNDS, SLACK = 5000, 1e-7


def by_group(amounts: Mapping[Part, float]) -> dict[str, float]:
    totals = Counter[str]()
    for part, amount in amounts.items():
        totals[part.group] += amount  # type: ignore[assignment]
    return dict(totals)


def some(values: Collection[str]) -> str:
    return ", ".join(sorted(values)[:20]) + ", …" * (len(values) > 20)


def check_supply(
    setting: str,
    weights: dict[str, float],
    caps: Collection[str],
    supply: Mapping[Part, int],
    seen: dict[str, set[str]],
) -> None:
    groups = by_group(supply)
    missing = [name for name, weight in weights.items() if weight and name not in groups]
    if missing or not groups:
        missing = missing or [ALL]
        facets = {facet for name in missing for facet in conditions(name)} - {"domain"}
        has = ", ".join(f"{count:,} of {name}" for name, count in Counter(groups).most_common(20)) or "none"
        raise UserError(
            f"{setting} asks for {', '.join(missing)}, but the corpus has no such tokens to train on, or an earlier "
            f"group takes them. It has: {has}."
            + "".join(f" Its {f} is one of: {some(seen[f])}." for f in sorted(facets))
        )
    topics = seen["topic"] - {UNKNOWN}
    if caps and not topics:
        raise UserError("mix.topic_caps is set, but no document has a topic. Build the corpus with corpus.topic.model.")
    if unknown := set(caps) - {*topics, ALL}:
        raise UserError(f"mix.topic_caps names {some(unknown)}, and the corpus's topics are: {some(topics)}.")


def share_out(
    setting: str, weights: dict[str, float], caps: dict[str, float], supply: Mapping[Part, int]
) -> dict[Part, float]:
    """A topic over its cap is thinned by one factor in every group, and the group's other documents fill in.

    Groups with weights keep their shares. Without weights, all that is not capped fills in.
    """
    parts = [part for part in supply if not weights or weights.get(part.group)]
    pools, pool = np.unique([part.group if weights else ALL for part in parts], return_inverse=True)
    topics, topic = np.unique([part.topic for part in parts], return_inverse=True)
    wanted = np.array([weights.get(name, 1) for name in pools.tolist()], float)
    limits = np.array([caps.get(name, caps.get(ALL, 1)) if name else 1 for name in topics.tolist()], float)
    tokens, factors = np.array([supply[part] for part in parts], float), np.ones(len(topics))
    for _ in range(ROUNDS):
        thinned = tokens * factors[topic]
        if not (totals := np.bincount(pool, thinned)).all():
            break
        shares = thinned * (wanted / wanted.sum())[pool] / totals[pool]
        found = np.bincount(topic, shares)
        if (found <= limits + SLACK).all() and (found[factors < 1] >= limits[factors < 1] - SLACK).all():
            return dict(zip(parts, shares.tolist(), strict=True))
        factors = np.minimum(1, factors * limits / np.maximum(found, 1e-300))
    raise UserError(
        f"mix.topic_caps cannot hold with {setting}: the groups have too few tokens of other topics than "
        f"{some(topics[found > limits + SLACK].tolist())}. Raise the caps, or change the weights."
    )
