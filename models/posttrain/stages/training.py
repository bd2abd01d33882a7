"""The stages that train: the reward model, SFT and DPO."""

import math
import random
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from ....core.artifacts import Artifact, Draft, Outcome, Source, Step
from ....core.batches import rows_of
from ....core.documents import add_counts, tally
from ....core.errors import UserError
from ....core.progress import announce
from ....core.recipe.training import OF_THE_HEAD, OF_THE_STEPS, Dpo, Ranking, Training
from ....core.workspace import Workspace
from ...hardware import Hardware
from ...steps import model_step

if TYPE_CHECKING:
    from ..training import Job

type Learn = Callable[[Job, Hardware], Outcome]


def with_trainer(kind: Any, job: "Job", hardware: Hardware) -> Outcome:
    """`kind` is the trainer's class."""
    from ...ranks import spread
    from ..training import train

    return spread(partial(train, kind, job), job.start, hardware, grouped=True)[0]


def fit(learn: Learn, job: "Job", hardware: Hardware) -> Outcome:
    """On the job's share of its rows."""
    given = len(job.rows)
    if job.config.share < 1 or job.config.draw:
        chance = random.Random(f"rows {job.seed} {job.config.draw}")
        job = job._replace(rows=chance.sample(job.rows, math.ceil(job.config.share * given)))
    outcome = learn(job, hardware)
    outcome["counts"] = add_counts([outcome["counts"], tally(0, {"not_drawn": given - len(job.rows)})])
    return outcome


def train_reward_model(
    workspace: Workspace, config: Ranking, base: Source, preferences: Sequence[Artifact], seed: int = 0
) -> Artifact:
    """It learns from all the preferences, and is measured on the validation pairs of the last."""

    def build(title: str, start: Source, unkeyed: Sequence[str], learn: Learn) -> Artifact:
        settings = config.keyed(*unkeyed) | {"seed": seed}
        step, hardware = model_step(workspace, "reward", settings, model=start, data=list(preferences))

        def work(draft: Draft) -> Outcome:
            from ..training import Job

            for name in config.idle:
                announce(name, f"has no effect, since fit_head is {config.fit_head or 'not set'}")
            rows = rows_of(preferences, "preferences")
            checks = rows_of(preferences[-1:], "validation")
            return fit(learn, Job(draft, start, rows, checks, config, seed, workspace.artifacts), hardware)

        return workspace.build(title, step, work)

    if config.fit_head:
        # The head is the same whether a fine-tune follows or not, and so is its key.
        head = build("reward head", base, (*OF_THE_STEPS, "fit_head"), fit_reward_head)
        if config.fit_head == "only":
            return head
        base = head.model
    return build("reward model", base, OF_THE_HEAD, tune_reward_model)


def fit_reward_head(job: "Job", hardware: Hardware) -> Outcome:
    from ..head import fit_head

    return fit_head(job, hardware)


def tune_reward_model(job: "Job", hardware: Hardware) -> Outcome:
    from ..reward import Reward

    return with_trainer(Reward, job, hardware)


def finetune(
    workspace: Workspace,
    config: Training,
    base: Source,
    dialogs: Sequence[Artifact],
    seed: int = 0,
    as_long_as: Sequence[Artifact] = (),
) -> Artifact:
    """It is measured on the validation dialogs of the first of `dialogs`.

    With `as_long_as`, it takes as many steps as those training stages did together.
    """
    settings = config.keyed() | {"seed": seed}
    step, hardware = model_step(workspace, "sft", settings, model=base, data=list(dialogs), as_long_as=list(as_long_as))

    def work(draft: Draft) -> Outcome:
        from ..sft import Sft
        from ..training import Job

        steps = sum(stage.metrics["steps"] for stage in as_long_as) or config.steps
        rows, checks = rows_of(dialogs, "dialogs"), rows_of(dialogs[:1], "validation")
        job = Job(draft, base, rows, checks, config.model_copy(update={"steps": steps}), seed, workspace.artifacts)
        return fit(partial(with_trainer, Sft), job, hardware)

    return workspace.build("SFT", step, work)


def align(
    workspace: Workspace, config: Dpo, model: Source, preferences: Artifact, seed: int = 0, validate: bool = False
) -> Artifact:
    """With `validate`, it is measured on the validation pairs, which takes two passes over them."""
    settings = config.keyed() | {"seed": seed, "validate": validate}
    step, hardware = model_step(workspace, "dpo", settings, model=model, data=preferences)

    def work(draft: Draft) -> Outcome:
        from ..dpo import Dpo as Trainer
        from ..training import Job

        rows = rows_of([preferences], "preferences")
        checks = rows_of([preferences], "validation") if validate else []
        job = Job(draft, model, rows, checks, config, seed, workspace.artifacts)
        return fit(partial(with_trainer, Trainer), job, hardware)

    return workspace.build("DPO", step, work)


def adopt(workspace: Workspace, model: Source) -> Artifact:
    """A user's chat model as it is, to stand where a trained one would."""

    def work(draft: Draft) -> Outcome:
        from ...folders import load_policy, save_model

        loaded = load_policy(model, "cpu")
        if loaded.format.taught:
            raise UserError(f"{model.path} has no chat template, so round 0's SFT cannot be skipped.")
        save_model(loaded.model, loaded.format.tokenizer, draft.path / "model", "Chat model")
        return {}

    return workspace.build("the given model", Step("given-model", 1, inputs={"model": model.key}), work)
