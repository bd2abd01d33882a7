"""A result as plain values, and the files that go with it."""

from pathlib import Path
from typing import Any

from ..core.artifacts import FORMAT, Artifact
from .posttrain import PostTraining, Round
from .recipe import Result


def metrics(artifact: Artifact | None) -> dict[str, Any]:
    return artifact.metrics if artifact else {}


def summarise_round(round: Round) -> dict[str, Any]:
    stages = {name: getattr(round, name) for name in ("preferences", "reward", "samples", "sft", "dpo", "evaluation")}
    return {
        "round": round.number,
        "pairs": round.preferences and round.preferences.counts["kept"],
        "reward_accuracy": metrics(round.reward).get("accuracy"),
        "picked_pass_rate": metrics(round.picks).get("picked_pass_rate"),
        "random_pass_rate": metrics(round.picks).get("random_pass_rate"),
        "before_dpo": round.before_dpo.metrics,
        "after_dpo": round.evaluation.metrics,
        "counts": {name: stage.counts for name, stage in stages.items() if stage},
        "model": round.policy.key,
    }


def summarise_post_training(run: PostTraining) -> dict[str, Any]:
    assert run.test
    data = {"prompts": run.data.prompts, "dialogs": run.data.dialogs, "preferences": run.data.preferences}
    return {
        "data": {name: artifact.counts for name, artifact in data.items() if artifact},
        "rounds": list(map(summarise_round, run.rounds)),
        "best_round": run.ranking[0].number,
        "test": run.test.metrics | {"prompts": run.test.counts["kept"]},
        "control": run.control and metrics(run.control_test) | {"steps": run.control.metrics["steps"]},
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
        summary["post_training"] = summarise_post_training(result.post_training)
    if result.model:
        summary["model"] = result.model.key
    return summary


def result_files(result: Result) -> dict[str, Path]:
    files = result.model.files("model/") if result.model else {}
    for artifact in filter(None, (result.corpus, result.tokens, result.card)):
        files |= artifact.files()
    return files
