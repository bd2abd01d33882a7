"""What a reader of the rounds' table should be told, since it does not show there."""

import math
from collections import Counter
from collections.abc import Iterator

from ...core.artifacts import Artifact
from ...core.batches import rows_of
from .scores import reward_accuracy
from .state import PostTraining

Z = 1.96


def notices(run: PostTraining) -> list[str]:
    return [*unused_pairs(run), *doubtful_choices(run)]


def pairs_from_files(preferences: Artifact) -> int:
    if preferences.metrics.get("labelled_by") == "files":
        return preferences.counts["kept"]
    return preferences.metrics.get("pairs", {}).get("files", 0)


def unused_pairs(run: PostTraining) -> Iterator[str]:
    dealt = Counter[Artifact]()
    for past in run.rounds:
        if (files := run.data.rounds[past.number].preferences) and "preferences" in past.stages:
            dealt[files] += pairs_from_files(past.stages["preferences"])
    for files, count in dealt.items():
        if 0 < count < (pairs := files.counts["kept"]):
            yield (
                f"{pairs - count:,} of {pairs:,} pairs were in no round. "
                "Raise posttrain.rounds or posttrain.preferences.per_round."
            )


def doubtful_choices(run: PostTraining) -> Iterator[str]:
    """With no rule and no judge, only the reward models say which model is kept."""
    doubtful = []
    for past in () if run.checked else run.rounds:
        if (accuracy := reward_accuracy(past.stages.get("reward"))) is not None:
            pairs = len(rows_of([past.stages["preferences"]], "validation"))
            if accuracy <= 0.5 + Z * math.sqrt(0.25 / pairs):
                doubtful.append(f"{past.number} ({accuracy:.0%} of {pairs:,} pairs)")
    if doubtful:
        yield (
            "The reward models alone chose the model kept, and cannot be told from chance in round "
            f"{', '.join(doubtful)}. Give more pairs, or a rule or a judge."
        )
