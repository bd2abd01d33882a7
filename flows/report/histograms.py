"""A histogram of each score, split by what became of the documents."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .job import Job, Row
from .scores import Limit, scores_of

BINS, TAIL, LONG_TAILED = 36, 0.002, 200
PASSING = {"min": -0.5, "max": 0.5}
"""For a score that is a count: from a limit to the edge between the counts that pass and those that fail."""


def bin_values(values: np.ndarray, limits: list[Limit]) -> tuple[np.ndarray, Row]:
    """Each value's bin, and the bins' scale. The tails go into the bins at the ends."""
    # The rules compare in the score's own precision.
    limits = [Limit(side, float(values.dtype.type(value))) for side, value in limits]
    ends = [*np.quantile(values, [TAIL, 1 - TAIL], method="nearest").tolist(), *(limit.value for limit in limits)]
    logarithmic = bool(min(*ends, values.min()) >= 0 and max(ends) > LONG_TAILED)
    integral = not logarithmic and all((own == np.round(own)).all() for own in (values, np.array(ends)))
    forth, back = (np.log1p, np.expm1) if logarithmic else (np.positive, np.positive)
    width = (forth(max(ends)) - forth(min(ends)) or 1) / BINS
    width = np.ceil(width) if integral else width
    # An edge lies on the first limit, so no bar is on both sides of it. A score at the limit passes.
    side, anchor = limits[0] if limits else ("min", min(ends))
    offsets = (forth(np.append(values, ends).astype(float)) - forth(float(anchor))) / width
    places = np.floor(offsets) if side == "min" else np.ceil(offsets) - 1
    # However few it drops, both sides of a limit are seen.
    first, last = (pick([*places[len(values) :], *[-1, 0] * bool(limits)]) for pick in (min, max))
    edges = back(forth(float(anchor)) + np.arange(first, last + 2) * width) + integral * PASSING[side]
    scale = {"edges": edges.tolist(), "logarithmic": logarithmic, "integral": integral}
    return (places[: len(values)].clip(first, last) - first).astype(int), scale


def histograms(job: Job, table: pa.Table) -> list[Row]:
    """Those whose rules dropped the most come first."""
    found, kept = [], np.asarray(table["reason"].is_null())
    for name, score in scores_of(job, table).items():
        values = table[name].to_numpy() if name in table.column_names else np.full(len(table), np.nan)
        if not (rows := np.isfinite(values) & score.judged).any():
            continue
        own = np.asarray(pc.is_in(table["reason"], pa.array(list(score.reasons), pa.string())))
        places, scale = bin_values(values[rows], list(score.limits))
        fates, bins = {"kept": kept, "dropped": own, "dropped_otherwise": ~kept & ~own}, len(scale["edges"]) - 1
        counts = {fate: np.bincount(places[mask[rows]], minlength=bins).tolist() for fate, mask in fates.items()}
        limits = [
            limit._asdict()
            | {"edge": limit.value + scale["integral"] * PASSING[limit.side], "holds_for": list(dict.fromkeys(groups))}
            for limit, groups in score.limits.items()
        ]
        found.append(
            {"score": name, "judged": int(rows.sum()), "dropped": sum(counts["dropped"]), "counts": counts, **scale}
            | {"limits": limits, "limitless": score.limitless}
            | {"classifier": name.endswith(("quality", "_score", "_cascade"))}
        )
    return sorted(found, key=lambda own: -own["dropped"])
