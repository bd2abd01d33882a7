"""From graded dialogs to those that stay: by quality, by semantic dedup, and by topic."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import fmean

import numpy as np

from ...core.dialogs import Row
from ...core.recipe.dialogs import Curation

TOP_MARK = 3
CLUSTER_SIZE = 2000
Drop = dict[str, str]


def reward_ranks(grades: Sequence[Row]) -> np.ndarray:
    """The share of the dialogs whose reward is no higher. 0 for a dialog that has none."""
    rewards = np.array([np.nan if own.get("reward") is None else own["reward"] for own in grades], dtype=float)
    known = np.sort(rewards[~np.isnan(rewards)])
    return np.where(np.isnan(rewards), 0, np.searchsorted(known, rewards, "right")) / max(1, len(known))


def priority(grades: Row, rank: float) -> float:
    """Quality × difficulty, each the mean of those of its measures that are known."""
    marks = {name: grades[name] / TOP_MARK for name in ("quality", "difficulty") if grades.get(name)}
    quality = list(filter(None, [rank, marks.get("quality")]))
    difficulty = list(filter(None, [marks.get("difficulty"), min(grades.get("intents") or 0, TOP_MARK) / TOP_MARK]))
    return fmean(quality or [1]) * fmean(difficulty or [1])


def poor_quality(grades: Row, rank: float, top: float) -> str | None:
    asked = [name for name in ("reward", "quality") if name in grades]
    if not asked or rank > 1 - top + 1e-9 or grades.get("quality") == TOP_MARK:
        return None
    return "ungraded" if all(grades[name] is None for name in asked) else "low_quality"


def clusters(vectors: np.ndarray) -> list[np.ndarray]:
    """The members of each. Few enough vectors make one, in which no pair can be missed."""
    if (count := math.ceil(len(vectors) / CLUSTER_SIZE)) <= 1:
        return [np.arange(len(vectors))]
    from sklearn.cluster import MiniBatchKMeans

    labels = MiniBatchKMeans(count, init="random", n_init=1, random_state=0).fit_predict(vectors)
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)


def near_copies(vectors: np.ndarray, threshold: float) -> Iterator[tuple[int, int]]:
    """Of unit vectors, best first: each that is too like one already kept in its cluster, and that one."""
    for members in clusters(vectors):
        kept = np.empty((len(members), vectors.shape[1]), vectors.dtype)
        numbers: list[int] = []
        for number in members.tolist():
            cosines = kept[: len(numbers)] @ vectors[number]
            if numbers and cosines.max() >= threshold - 1e-6:
                yield number, numbers[cosines.argmax()]
            else:
                kept[len(numbers)] = vectors[number]
                numbers.append(number)


def select(grades: Sequence[Row], vectors: np.ndarray | None, config: Curation) -> dict[int, Drop]:
    """Why each dialog that goes does so, by its number. Each has an `id`, and the grades that are known."""
    ranks = reward_ranks(grades).tolist()
    order = sorted(range(len(grades)), key=lambda number: -priority(grades[number], ranks[number]))
    drops: dict[int, Drop] = {}
    for number in order:
        if reason := poor_quality(grades[number], ranks[number], config.reward_top):
            drops[number] = {"reason": reason}
    order = [number for number in order if number not in drops]
    if vectors is not None:
        for copy, original in near_copies(vectors[order], config.similarity):
            drops[order[copy]] = {"reason": "semantic_duplicate", "duplicate_of": grades[order[original]]["id"]}
    order = [number for number in order if number not in drops]
    seen, most = Counter[str](), math.ceil(config.max_topic_share * len(order))
    for number in order:
        if topic := grades[number].get("topic"):
            seen[topic] += 1
            if seen[topic] > most:
                drops[number] = {"reason": "topic_cap"}
    return drops
