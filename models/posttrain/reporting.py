"""A step's metrics, from those of its passes."""

from collections.abc import Sequence

FROM_LOGITS = {"entropy", "mean_token_accuracy", "logits/chosen", "logits/rejected"}
EXTREMES = {"min_reward": min, "max_reward": max}


def combine(passes: Sequence[tuple[float, dict[str, float]]], from_logits: bool) -> dict[str, float]:
    """The whole batch's metrics, from each pass's weight and its own."""
    counted = [(weight, metrics) for weight, metrics in passes if weight]
    names = [name for name in counted[0][1] if name != "num_tokens" and (from_logits or name not in FROM_LOGITS)]
    means = {name: sum(weight * metrics[name] for weight, metrics in counted) for name in names}
    return means | {name: pick(own[name] for _, own in counted) for name, pick in EXTREMES.items() if name in names}
