"""The rounds' scores, with 95% intervals."""

import re
from collections import defaultdict
from collections.abc import Sequence

from ...core.artifacts import Artifact
from ...core.jsonl import read_jsonl
from ..posttrain.state import Round, Trained
from ..summary import summarise_round
from .intervals import estimate, gain, paired, share
from .job import Job, Row, Stage

MEASURES = ("pass_rate", "mark", "reward")
TITLE = re.compile(r"round (\d+) · (.*)")
# The steps that have another name in a round's summary than their stage's.
BY_TITLE = {"all preferences": "preferences", "evaluation before DPO": "before_dpo", "evaluation": "after_dpo"}


def steps_by_round(job: Job) -> dict[int, dict[str, Stage]]:
    """Of two steps in one role the later stands: marks for their answers, and an average for its variants."""
    rounds, role = defaultdict[int, dict[str, Stage]](dict), ""
    for stage in job.stages:
        if found := TITLE.fullmatch(stage.title):
            name = found[2].removesuffix(", marked")
            role = role if stage.kind == "average" else BY_TITLE.get(name, stage.kind)
            if stage.manifest:
                rounds[int(found[1])][role] = stage
                if stage.kind == "reward":  # An average does not say how many pairs it was measured on.
                    rounds[int(found[1])]["trained_reward"] = stage
    return rounds


def reward_gains(comparison: Stage | None) -> Row:
    """Each round has a reward model of its own, so only its gain on the best model before it means anything."""
    found = dict.fromkeys(("before_dpo", "after_dpo"))
    if comparison and (means := comparison.metrics.get("rewards")):
        rewards = read_jsonl(*comparison.files("rewards.jsonl"))
        for side in found:
            own = paired([row[side] for row in rewards], [row["best"] for row in rewards], "reward")
            found[side] = own or {"value": means[side] - means["best"], "interval": None}
    return found


def summary_of(number: int, steps: dict[str, Stage], evaluations: dict[str, Artifact]) -> Row | None:
    """As a finished run's summary has it. A round without SFT or without DPO has only one evaluation."""
    artifacts = {role: own.artifact for role, own in steps.items()}
    rival = evaluations.get(steps["comparison"].manifest["inputs"]["best"]) if "comparison" in steps else None
    before = artifacts.get("before_dpo") or rival
    if not (after := artifacts.get("after_dpo") or before):
        return None
    return summarise_round(Round(number, Trained(after), after, before or after, artifacts, {}, None, rival), [])


def describe(row: Row, steps: dict[str, Stage], measure: str, first: Stage | None) -> Row:
    count, last = row["counts"]["evaluation"]["kept"], steps.get("after_dpo") or steps.get("before_dpo")
    aligned = "dpo" in row["counts"] and (not steps or "after_dpo" in steps)
    if measure == "reward":
        scores = reward_gains(steps.get("comparison"))
    else:
        before = estimate(measure, row["before_dpo"], count, steps.get("before_dpo") or (None if aligned else last))
        scores = {"before_dpo": before, "after_dpo": estimate(measure, row["after_dpo"], count, last)}
        scores["gain"] = gain(last, first, measure) if row["round"] else None
    trained = steps.get("trained_reward")
    checks = trained.metrics.get("validation", {}).get("kept") if trained else None
    kept = ("round", "pairs", "picked_pass_rate", "random_pass_rate", "kl", "reward_without_gain")
    return (
        {name: row[name] for name in kept}
        | {"prompts": count, "length": row["after_dpo"]["length"], "stop_rate": row["after_dpo"]["stop_rate"]}
        | {"reward_accuracy": share(row["reward_accuracy"], checks), "gain": None}
        | scores
        | ({} if aligned else {"after_dpo": None})
    )


def titled(job: Job, title: str) -> list[Stage]:
    """An evaluation, and then its marks."""
    return [own for own in job.done("evaluation", "marks") if own.title.removesuffix(", marked") == title]


def kept_round(job: Job, numbers: Sequence[int]) -> int | None:
    """The first whose model is the one that the final test was given to."""
    models = [own.manifest["inputs"]["model"] for own in titled(job, "final test")[:1]]
    for number in numbers:
        stages = titled(job, f"round {number} · evaluation") or titled(job, f"round {number} · evaluation before DPO")
        if stages and stages[0].manifest["inputs"]["model"] in models:
            return number
    return None


def tests(job: Job, measure: str) -> Row:
    if summary := job.summary.get("post_training"):
        count, scores = summary["test"]["prompts"], {"test": summary["test"], "control": summary["control"] or {}}
        return {name: estimate(measure, own, count, None) for name, own in scores.items()} | {"prompts": count}
    stages = {"test": titled(job, "final test"), "control": titled(job, "control · test")}
    done = {name: own[-1] for name, own in stages.items() if own}
    found: Row = {
        name: estimate(measure, own.metrics, own.manifest["counts"]["kept"], own) for name, own in done.items()
    }
    found["lead"] = gain(done.get("test"), done.get("control"), measure)
    return found | ({"prompts": done["test"].manifest["counts"]["kept"]} if "test" in done else {})


def rounds(job: Job) -> Row | None:
    steps, summary = steps_by_round(job), job.summary.get("post_training", {})
    evaluations = {own.artifact.key: own.artifact for own in job.done("evaluation", "marks")}
    rows = summary.get("rounds") or list(filter(None, (summary_of(n, own, evaluations) for n, own in steps.items())))
    if not rows:
        return None
    measure = next((name for name in MEASURES if name in rows[0]["after_dpo"]), "reward")
    # Answers that a judge has still to mark have no score yet.
    rows = [row for row in rows if measure == "reward" or measure in row["after_dpo"]]
    first = steps[0].get("after_dpo")
    return {
        "measure": measure,
        "rounds": [describe(row, steps[row["round"]], measure, first) for row in rows],
        "kept": summary.get("best_round", kept_round(job, list(steps))),
        "test": tests(job, measure),
    }
