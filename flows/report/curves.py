"""Loss curves, a stretch for each stage."""

from collections import defaultdict
from statistics import fmean

import numpy as np

from .job import Job, Row, Stage
from .logs import Log

POINTS, VALIDATIONS, REACH = 200, 60, 8
MOST_RUNS = 36
TRAINERS = {"sft": "SFT", "reward": "Reward model", "dpo": "DPO"}
FIGURES = ("parameters", "steps", "tokens", "length", "loss", "validation_loss", "mean_validation_loss", "gates")


def means(places: np.ndarray, values: np.ndarray, most: int) -> list[list[float]]:
    """Up to so many points, each the mean of a run of steps. The first step stands alone, to show where it began."""
    points = np.stack([places, values], 1)[np.isfinite(values)]
    runs = [points[:1], *np.array_split(points[1:], most - 1)]
    return [run.mean(0).round(5).tolist() for run in runs if len(run)]


def smoothed(points: list[list[float]], fresh: bool) -> list[list[float]]:
    """A centred moving mean. Its window narrows towards a `fresh` start, where the loss falls fastest."""
    found = []
    for number, (place, _) in enumerate(points):
        reach = min(number // 2, REACH) if fresh else REACH
        window = points[max(0, number - reach) : number + reach + 1]
        found.append([place, round(fmean(loss for _, loss in window), 5)])
    return found


def stretch(stage: Stage, log: Log, name: str, unit: str, start: float = 0) -> Row:
    places = log[unit]
    left = log["seconds_left"][-1] if len(places) and not stage.manifest else np.nan
    return {
        "name": name,
        "finished": bool(stage.manifest),
        "start": start,
        "end": float(places[-1]) if len(places) else start,
        "step": int(log["step"][-1]) if len(places) else None,
        "seconds_left": float(left) if np.isfinite(left) else None,
        "fine": (points := means(places, log["loss"], POINTS)),
        "smooth": smoothed(points, not start),
        "validation": means(places, log["mean_validation_loss"], VALIDATIONS),
        "metrics": {figure: stage.metrics[figure] for figure in FIGURES if figure in stage.metrics},
    }


def pretraining(job: Job, logs: dict[str, Log]) -> list[Row]:
    """A recipe has one run, and an experiment many, of which the latest are shown."""
    runs = defaultdict[str, list[Row]](list)
    for stage in job.stages:
        if stage.kind == "pretrain":
            earlier, log = runs[stage.group], logs[stage.artifact.key]
            # A probe's annealing goes on from a stage of another group.
            first = 2 * log["tokens"][0] - log["tokens"][1] if len(log["tokens"]) > 1 else 0
            earlier.append(
                stretch(stage, log, stage.name, "tokens", earlier[-1]["end"] if earlier else max(0.0, first))
            )
    return [{"name": name, "stages": stages} for name, stages in runs.items()][-MOST_RUNS:]


def post_training(job: Job, logs: dict[str, Log]) -> list[Row]:
    found = []
    for kind, title in TRAINERS.items():
        stages = [own for own in job.stages if own.kind == kind and len(logs[own.artifact.key]["loss"])]
        names = [own.group.removeprefix("round ").replace(" · variant ", ".") for own in stages]
        stretches = [
            stretch(own, logs[own.artifact.key], name, "step") for own, name in zip(stages, names, strict=True)
        ]
        found += [{"name": title, "stages": stretches}] * bool(stretches)
    return found
