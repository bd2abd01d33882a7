"""Round 0, then rounds of preferences → reward model → rejection sampling → SFT → DPO."""

from ...core.artifacts import Artifact, Source
from ...core.batches import rows_of
from ...core.dialogs import is_strong
from ...core.errors import UserError
from ...core.recipe.posttrain import Posttrain
from ...core.workspace import Workspace
from ...models.posttrain import stages
from .data import Data
from .dialogs import Parts, gather_dialogs, write_synthetic
from .preferences import collect_preferences
from .scores import evaluate, rank
from .state import PostTraining, Round, Trained
from .variants import train_variants


def post_train(workspace: Workspace, config: Posttrain, data: Data, base: Source, seed: int = 0) -> PostTraining:
    run = PostTraining(config, data, base, seed)
    for number in range(config.rounds + 1):
        latest = workspace.flow(f"round {number}", post_training_round if number else seed_round, run)
        run.ranking = rank(run, latest)
        run.rounds.append(latest)
    run.test = evaluate(workspace, run, run.best.policy.model, "final test", "test")
    if config.control:
        workspace.flow("control", control, run)
    return run


def seed_round(workspace: Workspace, run: PostTraining) -> Round:
    written = write_synthetic(workspace, run)
    sft = finetune(workspace, run, written, run.files.reward_model)
    policy = sft or Trained(stages.adopt(workspace, run.base))
    evaluation = evaluate(workspace, run, policy.model, "evaluation")
    return Round(0, policy, evaluation, evaluation, ran(sft=sft), written, run.files.reward_model)


def post_training_round(workspace: Workspace, run: PostTraining) -> Round:
    latest = collect_preferences(workspace, run) if run.settings.wants_preferences else None
    trained = train_reward_model(workspace, run, latest)
    reward = trained.model if trained else run.files.reward_model or run.rounds[-1].reward
    samples = rejection_sample(workspace, run, reward)
    picks = stages.check_picks(workspace, samples, run.data.rule) if samples and run.data.rule else None
    written = ({"sampled": [samples]} if samples else {}) | write_synthetic(workspace, run)
    sft = finetune(workspace, run, written, reward)
    start = sft or run.best.policy
    before_dpo = evaluate(workspace, run, sft.model, "evaluation before DPO") if sft else run.best.evaluation
    dpo = align(workspace, run, start, latest)
    policy = dpo or start
    evaluation = evaluate(workspace, run, dpo.model, "evaluation") if dpo else before_dpo
    answers = {"best": run.best.evaluation, "before_dpo": before_dpo, "after_dpo": evaluation}
    comparison = stages.compare_answers(workspace, answers, reward, policy.model, start.model)
    done = ran(
        preferences=latest, reward=trained, samples=samples, picks=picks, sft=sft, dpo=dpo, comparison=comparison
    )
    return Round(run.number, policy, evaluation, before_dpo, done, written, reward, run.best.evaluation)


def ran(**results: Artifact | Trained | None) -> dict[str, Artifact]:
    return {name: own.artifact if isinstance(own, Trained) else own for name, own in results.items() if own}


def train_reward_model(workspace: Workspace, run: PostTraining, latest: Artifact | None) -> Artifact | None:
    config = run.settings
    if not (config.trains_reward and latest):
        return None
    start = (config.reward_from == "previous" and run.rounds[-1].reward) or run.base
    every = [*run.all_of("preferences"), latest]
    if all(own.done and not own.counts["kept"] for own in every):
        dropped = ", ".join(f"{count} {reason}" for reason, count in latest.counts["dropped"].items())
        raise UserError(
            f"Round {run.number} has no pair for the reward model to learn from: {dropped}. "
            "Under posttrain.preferences, ask more prompts, or raise k, temperature or max_new_tokens."
        )
    return train_variants(
        workspace, config.reward, lambda own: stages.train_reward_model(workspace, own, start, every, run.seed), latest
    )[0]


def rejection_sample(workspace: Workspace, run: PostTraining, reward: Source | None) -> Artifact | None:
    if "sampling" in run.settings.skip:
        return None
    config = run.settings.sampling
    model = run.best.policy.model
    prompts = run.files.prompts
    return stages.rejection_sample(workspace, config, model, reward, prompts, run.number, run.seed, run.data.rule)


def finetune(workspace: Workspace, run: PostTraining, written: Parts, reward: Source | None) -> Trained | None:
    config = run.settings
    if "sft" in config.skip:
        return None
    earlier = run.best.policy if config.sft_from == "best" and run.number else None
    start, history = (earlier.model, earlier.history) if earlier else (run.base, ())
    dialogs = gather_dialogs(workspace, run, written, reward)
    sft, first = train_variants(
        workspace, config.sft, lambda own: stages.finetune(workspace, own, start, dialogs, run.seed), dialogs[0]
    )
    return Trained(sft, (*history, first))


def align(workspace: Workspace, run: PostTraining, start: Trained, latest: Artifact | None) -> Trained | None:
    config = run.settings
    if "dpo" in config.skip or not latest:
        return None
    # Once both models pass everything, every pair is tied and DPO has nothing to learn from.
    if latest.done and not any(is_strong(row, config.dpo.min_strength) for row in rows_of([latest], "preferences")):
        return None
    dpo, first = train_variants(
        workspace, config.dpo, lambda own: stages.align(workspace, own, start.model, latest, run.seed), latest
    )
    return Trained(dpo, (*start.history, first))


def control(workspace: Workspace, run: PostTraining) -> None:
    """What the final model's own training steps would have made of the seed dialogs alone."""
    config = run.config.in_round(run.best.number).sft
    seeds = run.data.rounds[run.best.number].dialogs["seed"]
    steps = run.best.policy.history
    run.control = stages.finetune(workspace, config.each_variant()[0], run.base, [seeds], run.seed, steps)
    run.control_test = evaluate(workspace, run, run.control.model, "test", "test")
