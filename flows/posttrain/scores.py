"""How a round's model is scored, and which rounds are the best."""

from typing import Any

from ...core.artifacts import Artifact, Source
from ...core.workspace import Workspace
from ...models.posttrain import stages
from .state import PostTraining, Round


def evaluate(workspace: Workspace, run: PostTraining, model: Source, title: str, side: str = "validation") -> Artifact:
    """By the rule, or else the judge. Failing both, `compare_answers` scores validation by the reward model."""
    scorer = run.data.rule or (run.rounds[-1].reward if side == "test" and not run.checked else None)
    prompts = run.data.prompts.part(f"{side}.jsonl")
    answers = stages.evaluate(workspace, run.config.evaluation, model, prompts, scorer, run.seed, title)
    if run.config.judge.model and not run.data.rule:
        return stages.mark_answers(workspace, answers, run.config.judge, f"{title}, marked")
    return answers


def checked_score(evaluation: Artifact) -> Any:
    """None if neither a rule nor a judge has scored it."""
    return evaluation.metrics.get("pass_rate", evaluation.metrics.get("mark"))


def reward_accuracy(reward: Artifact | None) -> float | None:
    """An average of variants has it as its score."""
    metrics = reward.metrics if reward else {}
    return metrics.get("accuracy", metrics.get("scores", {}).get("mean"))


def rank(run: PostTraining, latest: Round) -> list[Round]:
    """The two best. A round takes the lead only by winning."""
    entries = [*run.ranking, latest]
    deciding = [entry.evaluation for entry in entries] if run.checked else [latest.stages.get("comparison")]
    if not (run.ranking and all(artifact and artifact.done for artifact in deciding)):
        return [latest, *run.ranking][:2]  # A plan supposes that a round still to be run will win.
    if run.checked:  # The sort is stable.
        return sorted(entries, key=lambda entry: -checked_score(entry.evaluation))[:2]
    # Scores from different reward models cannot be compared, so this round's has scored the best one's answers too.
    rewards = latest.stages["comparison"].metrics["rewards"]
    return [latest, run.best] if rewards["after_dpo"] > rewards["best"] else [run.best, latest]
