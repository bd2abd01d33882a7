"""A result as plain values, and the files that go with it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..core.artifacts import FORMAT, Artifact
from ..core.lineage import trace
from ..core.workspace import Visit
from .posttrain.notices import notices
from .posttrain.scores import checked_score, reward_accuracy
from .posttrain.state import PostTraining, Round
from .recipe import Result

DIALOG_STAGES = ("synthetic", "curated", "dialog-mix")


def metrics(artifact: Artifact | None) -> dict[str, Any]:
    return artifact.metrics if artifact else {}


def folder_of(artifact: Artifact) -> str:
    """Within the workspace."""
    return "/".join(artifact.path.parts[-3:])


def gamed(round: Round) -> bool:
    """Whether it has a higher reward than the best model before it, but no higher a checked score."""
    rewards, checked = metrics(round.stages.get("comparison")).get("rewards"), checked_score(round.evaluation)
    if not (rewards and round.rival) or checked is None or metrics(round.evaluation).get("pass_rate") == 1:
        return False
    return rewards["after_dpo"] > rewards["best"] and checked <= checked_score(round.rival)


def summarise_round(round: Round, visits: Sequence[Visit]) -> dict[str, Any]:
    stages, comparison = round.stages | {"evaluation": round.evaluation}, metrics(round.stages.get("comparison"))
    start = f"round {round.number} · "
    own = (visit for visit in visits if visit.title.startswith(start) and visit.step.stage in DIALOG_STAGES)
    stages |= {visit.title.removeprefix(start): visit.artifact for visit in own}
    rewards = {name: {"reward": value} for name, value in comparison.get("rewards", {}).items()}
    return {
        "round": round.number,
        "pairs": stages["preferences"].counts["kept"] if "preferences" in stages else None,
        "reward_accuracy": reward_accuracy(stages.get("reward")),
        "picked_pass_rate": metrics(stages.get("picks")).get("picked_pass_rate"),
        "random_pass_rate": metrics(stages.get("picks")).get("random_pass_rate"),
        "best_before": comparison.get("rewards", {}).get("best"),
        "before_dpo": round.before_dpo.metrics | rewards.get("before_dpo", {}),
        "after_dpo": round.evaluation.metrics | rewards.get("after_dpo", {}),
        "kl": comparison.get("kl") if "dpo" in stages else None,
        "reward_without_gain": gamed(round),
        "counts": {name: stage.counts for name, stage in stages.items() if "counts" in stage.manifest},
        "model": round.policy.artifact.key,
        "folder": folder_of(round.policy.artifact),
    }


def summarise_post_training(run: PostTraining, visits: Sequence[Visit]) -> dict[str, Any]:
    assert run.test
    files = run.data.rounds[0]
    data = {"prompts": run.data.prompts, "preferences": files.preferences}
    data |= {"dialogs" if name == "seed" else name: own for name, own in files.dialogs.items()}
    return {
        "data": {name: artifact.counts for name, artifact in data.items() if artifact},
        "rounds": [summarise_round(round, visits) for round in run.rounds],
        "best_round": run.best.number,
        "notices": notices(run),
        "test": run.test.metrics | {"prompts": run.test.counts["kept"]},
        "control": run.control
        and metrics(run.control_test) | {"steps": run.control.metrics["steps"], "folder": folder_of(run.control)},
    }


def summarise(result: Result) -> dict[str, Any]:
    summary: dict[str, Any] = {"format": FORMAT, "stage": "recipe"}
    if corpus := result.corpus:
        summary["corpus"] = {
            "key": corpus.key,
            "counts": corpus.counts,
            "notices": corpus.manifest["notices"],
            **corpus.metrics,
        }
    if result.tokens:
        summary["tokens"] = {"key": result.tokens.key, **result.tokens.metrics}
    if result.mixes:
        summary["mix"] = result.mixes.summary()
    if result.pretraining:
        summary["pretraining"] = list(map(metrics, result.pretraining))
    if result.post_training:
        summary["post_training"] = summarise_post_training(result.post_training, result.visits)
    if result.model:
        summary["model"] = result.model.key
        summary["lineage"] = trace(result.visits, result.model, result.given)
    return summary


def result_files(result: Result) -> dict[str, Path]:
    files = result.model.files("model/") if result.model else {}
    if (run := result.post_training) and run.test:
        files |= run.test.files("answers.jsonl")
        for reward in run.all_of("reward")[-1:]:
            files |= {f"reward/{name.removeprefix('model/')}": path for name, path in reward.files("model/").items()}
    for artifact in filter(None, (result.corpus, result.tokens, result.card)):
        files |= artifact.files()
    return files
