"""How well a classifier does on examples that it has not seen, as scored by the code that scores a corpus."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .models import Model

KEPT_SHARES = np.arange(9, 0, -1) / 10
CHANCES = np.arange(1, 10) / 10
BATCH = 4096


def predictions(model: Model, rows: Sequence[dict[str, Any]], classes: Sequence[str], artifacts: Path) -> np.ndarray:
    """A column for each class, or one of scores. A fold's model may never have met a rare class."""
    predictor, texts = model.load(artifacts), [row["text"] for row in rows]
    found = np.concatenate([predictor.predict(texts[start : start + BATCH]) for start in range(0, len(texts), BATCH)])
    if not classes:
        return found[:, [model.column(predictor.labels, None, "label")]]
    columns = dict(zip(predictor.labels, found.T, strict=True))
    return np.stack([columns.get(name, np.zeros(len(rows))) for name in classes], 1)


def ratio(above: float, below: float) -> float | None:
    return float(above / below) if below else None


def mean_ranks(values: np.ndarray) -> np.ndarray:
    """SciPy's `rankdata`, without the second that its module takes to import."""
    ordered = np.sort(values)
    return (ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right") + 1) / 2


def correlation(one: np.ndarray, other: np.ndarray) -> float | None:
    one, other = one - one.mean(), other - other.mean()
    return ratio(one @ other, math.sqrt((one @ one) * (other @ other)))


def measure_scores(found: np.ndarray, truth: np.ndarray) -> dict[str, Any]:
    found, rows = found.astype(np.float64), []
    digits = 2 - math.floor(math.log10(np.ptp(found) or 1))
    for threshold in np.unique(np.quantile(found, 1 - KEPT_SHARES).round(digits)).tolist():
        kept = found >= threshold
        rows.append({"threshold": threshold, "kept": kept.mean(), "mean_label": ratio(truth[kept].sum(), kept.sum())})
    return {
        "spearman": correlation(mean_ranks(found), mean_ranks(truth)),
        "pearson": correlation(found, truth),
        "mean_absolute_error": np.abs(found - truth).mean(),
        "thresholds": rows,
    }


def hits(kept: np.ndarray, truth: np.ndarray) -> dict[str, float | None]:
    right = (kept & truth).sum()
    return {"precision": ratio(right, kept.sum()), "recall": ratio(right, truth.sum())}


def measure_classes(found: np.ndarray, truth: np.ndarray, classes: list[str], positive: str | None) -> dict[str, Any]:
    chosen, each, rows = np.array(classes)[found.argmax(1)], {}, []
    for name, chances in zip(classes, found.T, strict=True):
        own, picked = truth == name, chosen == name
        count = int(own.sum())
        auc = ratio(mean_ranks(chances)[own].sum() - count * (count + 1) / 2, count * (len(own) - count))
        f1 = ratio(2 * (picked & own).sum(), picked.sum() + count)
        each[name] = {"examples": count, **hits(picked, own), "f1": f1, "auc": auc}
        for threshold in CHANCES.tolist() if positive in (None, name) else ():
            kept = chances >= threshold
            rows.append({"label": name, "threshold": threshold, "kept": kept.mean(), **hits(kept, own)})
    return {
        "accuracy": (chosen == truth).mean(),
        "macro_f1": np.mean([own["f1"] for own in each.values() if own["f1"] is not None]),
        "by_class": each,
        "thresholds": rows,
    }


def measure(found: np.ndarray, rows: Sequence[dict[str, Any]], task: dict[str, Any]) -> dict[str, Any]:
    truth = np.array([row["target"] for row in rows])
    if task["task"] == "scores":
        return measure_scores(found[:, 0], truth)
    return measure_classes(found, truth, list(task["classes"]), task["positive"])
