"""Round 0, then rounds of preferences → reward model → rejection sampling → SFT → DPO."""

import math
from dataclasses import dataclass, field, replace

from ..core.artifacts import Artifact, Source
from ..core.imports import deal_preferences, import_dialogs, import_preferences, import_prompts
from ..core.inputs import Function, find_function
from ..core.recipe.posttrain import Posttrain
from ..core.workspace import Workspace
from ..models.posttrain import stages


@dataclass(frozen=True)
class Data:
    prompts: Artifact
    dialogs: Artifact
    preferences: Artifact | None
    rule: Function | None


@dataclass(frozen=True)
class Round:
    number: int
    sft: Artifact
    before_dpo: Artifact
    evaluation: Artifact
    preferences: Artifact | None = None
    reward: Artifact | None = None
    samples: Artifact | None = None
    picks: Artifact | None = None
    dpo: Artifact | None = None

    @property
    def policy(self) -> Artifact:
        return self.dpo or self.sft

    @property
    def score(self) -> float:
        if not self.evaluation.done:  # A plan supposes that a round still to be run will win.
            return 1e9 + self.number
        return self.evaluation.metrics.get("pass_rate", self.evaluation.metrics.get("reward", -math.inf))


@dataclass
class PostTraining:
    config: Posttrain
    data: Data
    base: Source
    seed: int
    rounds: list[Round] = field(default_factory=list)
    ranking: list[Round] = field(default_factory=list)
    """The two best rounds so far."""
    test: Artifact | None = None
    control: Artifact | None = None
    control_test: Artifact | None = None

    def evaluate(
        self, workspace: Workspace, model: Artifact, reward: Artifact | None, title: str, side: str = "validation"
    ) -> Artifact:
        judge = self.data.rule or (reward.model if reward else None)
        prompts = self.data.prompts.part(f"{side}.jsonl")
        return stages.evaluate(workspace, self.config.evaluation, model.model, prompts, judge, self.seed, title)


def gather_data(workspace: Workspace, config: Posttrain) -> Data:
    rule = find_function(config.rule) if config.rule else None
    files, checks, skip = config.preferences.files, config.preferences.validation, config.skip_bad_rows
    prompts = import_prompts(workspace, config.prompts or files, config.evaluation.prompts, skip=skip)
    dialogs = import_dialogs(workspace, config.dialogs, prompts=prompts, skip=skip)
    preferences = import_preferences(workspace, files, checks, prompts, skip=skip) if files else None
    return Data(prompts, dialogs, preferences, rule)


def seed_round(workspace: Workspace, run: PostTraining) -> Round:
    sft = stages.finetune(workspace, run.config.sft, run.base, [run.data.dialogs], run.seed)
    evaluation = run.evaluate(workspace, sft, None, "evaluation")
    return Round(0, sft, evaluation, evaluation)


def collect_preferences(workspace: Workspace, run: PostTraining, number: int) -> Artifact:
    config, data = run.config.preferences, run.data
    if data.preferences:
        return deal_preferences(workspace, data.preferences, config.per_round, number, run.seed)
    assert data.rule
    models = [best.policy.model for best in run.ranking]
    return stages.label_preferences(workspace, config, models, data.prompts, data.rule, number, run.seed)


def post_training_round(workspace: Workspace, run: PostTraining, number: int) -> Round:
    config, data, seed, best = run.config, run.data, run.seed, run.ranking[0]
    latest = collect_preferences(workspace, run, number)
    preferences = [*(past.preferences for past in run.rounds if past.preferences), latest]
    reward = stages.train_reward_model(workspace, config.reward, run.base, preferences, seed)
    samples = stages.rejection_sample(
        workspace, config.sampling, best.policy.model, reward.model, data.prompts, number, seed
    )
    picks = stages.check_picks(workspace, samples, data.rule) if data.rule else None
    sampled = [*(past.samples for past in run.rounds if past.samples), samples][-(config.sampling.keep_rounds or 0) :]
    sft = stages.finetune(workspace, config.sft, run.base, [data.dialogs, *sampled], seed)
    evaluation = before_dpo = run.evaluate(workspace, sft, reward, "evaluation before DPO")
    dpo = None
    # Once both models pass everything, every pair is tied and DPO has nothing to learn from.
    if not latest.done or latest.counts["kept"]:
        dpo = stages.align(workspace, config.dpo, sft.model, latest, seed)
        evaluation = run.evaluate(workspace, dpo, reward, "evaluation")
    if not data.rule:  # Scores from different reward models cannot be compared.
        run.ranking = [replace(best, evaluation=run.evaluate(workspace, best.policy, reward, "best so far, rescored"))]
    return Round(number, sft, before_dpo, evaluation, latest, reward, samples, picks, dpo)


def control(workspace: Workspace, run: PostTraining) -> None:
    """What the final model's own training steps would have made of the seed dialogs alone."""
    best = run.ranking[0]
    trained = [stage for stage in (best.sft, best.dpo) if stage]
    run.control = stages.finetune(workspace, run.config.sft, run.base, [run.data.dialogs], run.seed, trained)
    run.control_test = run.evaluate(workspace, run.control, run.rounds[-1].reward, "test", "test")


def post_train(workspace: Workspace, config: Posttrain, data: Data, base: Source, seed: int = 0) -> PostTraining:
    run = PostTraining(config, data, base, seed)
    for number in range(config.rounds + 1):
        if number:
            latest = workspace.flow(f"round {number}", post_training_round, run, number)
        else:
            latest = workspace.flow("round 0", seed_round, run)
        run.rounds.append(latest)
        # The sort is stable, so a round takes the lead only by winning.
        run.ranking = sorted([*run.ranking, latest], key=lambda entry: -entry.score)[:2]
    run.test = run.evaluate(workspace, run.ranking[0].policy, run.rounds[-1].reward, "final test", "test")
    if config.control:
        workspace.flow("control", control, run)
    return run
