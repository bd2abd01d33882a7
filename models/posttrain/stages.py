"""The stages of post-training. Each says what its result depends on, and imports its work only to do it."""

import math
import random
from collections.abc import Mapping, Sequence
from functools import partial
from statistics import fmean
from typing import Any

from ...core.artifacts import Artifact, Draft, Outcome, Source, Step
from ...core.batches import deal, rows_of
from ...core.documents import add_counts, tally
from ...core.errors import UserError
from ...core.inputs import Function
from ...core.jsonl import read_jsonl, write_jsonl
from ...core.recipe.posttrain import Evaluation
from ...core.recipe.training import Dpo, Ranking, Sampling, Training
from ...core.workspace import Workspace
from ..hardware import Hardware, choose_hardware
from ..verify.applying import apply_rule


def prepare(workspace: Workspace, stage: str, config: dict[str, Any], **inputs: Any) -> tuple[Step, Hardware]:
    """Inputs are things with a key, lists of them, or None."""
    hardware = choose_hardware(workspace.engine)
    keys = {
        name: [v.key for v in value] if isinstance(value, list) else value and value.key
        for name, value in inputs.items()
    }
    return Step(stage, 3, config | {"precision": hardware.precision}, keys), hardware


def fit(kind: Any, hardware: Hardware, workspace: Workspace, draft: Draft, model: Source, *rest: Any) -> Outcome:
    """`kind` is the trainer's class, and `rest` are the rows, the held-out rows, the settings and the seed."""
    from ..ranks import spread
    from .training import Job, train

    job = Job._make([draft, model, *rest, workspace.artifacts])
    given = len(job.rows)
    if job.config.share < 1 or job.config.draw:
        chance = random.Random(f"rows {job.seed} {job.config.draw}")
        job = job._replace(rows=chance.sample(job.rows, math.ceil(job.config.share * given)))
    outcome = spread(partial(train, kind, job), model, hardware, grouped=True)[0]
    outcome["counts"] = add_counts([outcome["counts"], tally(0, {"not_drawn": given - len(job.rows)})])
    return outcome


def train_reward_model(
    workspace: Workspace, config: Ranking, base: Source, preferences: Sequence[Artifact], seed: int = 0
) -> Artifact:
    """It learns from all the preferences, and is measured on the validation pairs of the last."""
    step, hardware = prepare(workspace, "reward", config.keyed() | {"seed": seed}, model=base, data=list(preferences))

    def work(draft: Draft) -> Outcome:
        from .reward import Reward

        rows, checks = rows_of(preferences, "preferences"), rows_of(preferences[-1:], "validation")
        return fit(Reward, hardware, workspace, draft, base, rows, checks, config, seed)

    return workspace.build("reward model", step, work)


def score_answers(workspace: Workspace, reward: Source, answers: Artifact) -> Artifact:
    step, hardware = prepare(workspace, "scores", {}, reward=reward, data=answers)

    def work(draft: Draft) -> Outcome:
        from .scoring import reward_rows

        rows = rows_of([answers], "answers")
        scores = reward_rows(reward, rows, hardware)
        write_jsonl(draft.path / "scores.jsonl", rows)
        scored = [row for row, own in zip(rows, scores, strict=True) if None not in own]
        pairs = [(row["rewards"]["chosen"], row["rewards"]["rejected"]) for row in scored if "chosen" in row]
        metrics = {"accuracy": fmean((won > lost) + (won == lost) / 2 for won, lost in pairs)} if pairs else {}
        if known := [score for own in scores for score in own if score is not None]:
            metrics["reward"] = fmean(known)
        return {"counts": tally(len(scored), {"too_long": len(rows) - len(scored)}), "metrics": metrics}

    return workspace.build("scoring", step, work)


def rejection_sample(
    workspace: Workspace,
    config: Sampling,
    model: Source,
    reward: Source | None,
    prompts: Artifact,
    number: int | None = None,
    seed: int = 0,
    rule: Function | None = None,
) -> Artifact:
    """K answers to round `number`'s share of the prompts, or to all, and the reward model's pick of each K.

    The rule has a say only if `config.gate` gives it one.
    """
    if config.gate and not rule:
        raise UserError("sampling.gate needs a verifier. Name one with --rule or posttrain.rule.")
    gate = {"rule": rule} if config.gate else {}
    settings = config.keyed("keep_rounds", "server") | {"round": number, "seed": seed}
    if config.server:  # Its command may name other weights, or another precision.
        settings["server"] = list(config.server.command) or "url"
    step, hardware = prepare(workspace, "samples", settings, model=model, reward=reward, prompts=prompts, **gate)

    def work(draft: Draft) -> Outcome:
        from .answering import answer
        from .choosing import describe, pick_dialogs
        from .scoring import reward_rows

        rows = rows_of([prompts], "train")
        rows = deal(rows, config.prompts_per_round, number, f"samples {seed}") if number else rows
        rows = answer(model, rows, config.k, config, [seed, number or 0, 0], hardware, draft.scratch, config.server)
        if rule and gate:
            apply_rule(rule, rows)
        if reward:
            reward_rows(reward, rows, hardware)
        dialogs, counts = pick_dialogs(rows, config.gate)
        write_jsonl(draft.path / "samples.jsonl", rows)
        write_jsonl(draft.path / "dialogs.jsonl", dialogs)
        return {"counts": counts, "metrics": describe(rows)}

    return workspace.build("rejection sampling", step, work)


def check_picks(workspace: Workspace, samples: Artifact, rule: Function) -> Artifact:
    """Measure the picks by the rule. Nothing is trained on the result."""

    def work(draft: Draft) -> Outcome:
        from .choosing import compare_picks

        rows = rows_of([samples], "samples")
        if samples.manifest["inputs"].get("rule") != rule.key:  # As their gate, it has scored them already.
            apply_rule(rule, rows)
        return {"metrics": compare_picks(rows)}

    return workspace.build("check the picks", Step("picks", 1, inputs={"samples": samples.key, "rule": rule.key}), work)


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
    step, hardware = prepare(workspace, "sft", settings, model=base, data=list(dialogs), as_long_as=list(as_long_as))

    def work(draft: Draft) -> Outcome:
        from .sft import Sft

        steps = sum(stage.metrics["steps"] for stage in as_long_as) or config.steps
        rows, checks = rows_of(dialogs, "dialogs"), rows_of(dialogs[:1], "validation")
        lasting = config.model_copy(update={"steps": steps})
        return fit(Sft, hardware, workspace, draft, base, rows, checks, lasting, seed)

    return workspace.build("SFT", step, work)


def align(
    workspace: Workspace, config: Dpo, model: Source, preferences: Artifact, seed: int = 0, validate: bool = False
) -> Artifact:
    """With `validate`, it is measured on the validation pairs, which takes two passes over them."""
    settings = config.keyed() | {"seed": seed, "validate": validate}
    step, hardware = prepare(workspace, "dpo", settings, model=model, data=preferences)

    def work(draft: Draft) -> Outcome:
        from .dpo import Dpo as Trainer

        rows, checks = rows_of([preferences], "preferences"), rows_of([preferences], "validation") if validate else []
        return fit(Trainer, hardware, workspace, draft, model, rows, checks, config, seed)

    return workspace.build("DPO", step, work)


def adopt(workspace: Workspace, model: Source) -> Artifact:
    """A user's chat model as it is, to stand where a trained one would."""

    def work(draft: Draft) -> Outcome:
        from ..folders import load_policy, save_model

        loaded = load_policy(model, "cpu")
        if loaded.format.taught:
            raise UserError(f"{model.path} has no chat template, so round 0's SFT cannot be skipped.")
        save_model(loaded.model, loaded.format.tokenizer, draft.path / "model", "Chat model")
        return {}

    return workspace.build("the given model", Step("given-model", 1, inputs={"model": model.key}), work)


def average_models(
    workspace: Workspace,
    models: Sequence[Source],
    weights: Sequence[float] | None = None,
    checks: Source | None = None,
    greedy: bool = False,
) -> Artifact:
    """Their weighted mean, or the plain mean of those that a greedy search keeps. `checks` is a file to measure on."""
    if len(models) < 2:
        raise UserError("Averaging takes two models or more.")
    if greedy and (weights or not checks):
        raise UserError("--greedy chooses by the score on --eval, so it needs that, and takes no --weights.")
    given = list(weights or [1.0] * len(models))
    if len(given) != len(models) or not (min(given) >= 0 and 0 < sum(given) < math.inf):
        raise UserError(f"--weights should be {len(models)} numbers, one for each model, none negative and not all 0.")
    settings = {"weights": None if greedy else [weight / sum(given) for weight in given]}
    step, hardware = prepare(workspace, "average", settings, models=list(models), data=checks)

    def work(draft: Draft) -> Outcome:
        from .averaging import average

        rows = read_jsonl(checks.path) if checks else []
        if greedy and not rows:
            raise UserError("Greedy averaging chooses by held-out rows, and this stage has none. Set average: mean.")
        return {"metrics": average(draft, models, settings["weights"], rows, hardware)}

    return workspace.build("averaging", step, work)


def evaluate(
    workspace: Workspace,
    config: Evaluation,
    model: Source,
    prompts: Source,
    judge: Function | Source | None,
    seed: int = 0,
    title: str = "evaluation",
) -> Artifact:
    """Answer the prompts, and score the answers by a rule or a reward model."""
    settings = config.keyed("prompts") | {"seed": seed}
    step, hardware = prepare(workspace, "evaluation", settings, model=model, prompts=prompts, judge=judge)

    def work(draft: Draft) -> Outcome:
        from .answering import answer
        from .choosing import describe
        from .scoring import reward_rows

        asked = answer(model, read_jsonl(prompts.path), 1, config, [seed, 0, 0], hardware, draft.scratch)
        rows = [row for row in asked if row["samples"]]
        if isinstance(judge, Function):
            apply_rule(judge, rows)
        elif judge:
            reward_rows(judge, rows, hardware)
        write_jsonl(draft.path / "answers.jsonl", rows)
        return {"counts": tally(len(rows), {"too_long": len(asked) - len(rows)}), "metrics": describe(rows)}

    return workspace.build(title, step, work)


def compare_answers(
    workspace: Workspace, evaluations: Mapping[str, Artifact], reward: Source | None, policy: Source, reference: Source
) -> Artifact:
    """Each evaluation's mean reward by one reward model, and the policy's KL from the reference on the last one."""
    inputs = {**evaluations, "reward": reward, "policy": policy, "reference": reference}
    step, hardware = prepare(workspace, "comparison", {}, **inputs)

    def work(draft: Draft) -> Outcome:
        from .choosing import describe
        from .divergence import mean_divergence
        from .scoring import reward_rows

        answers = {name: rows_of([evaluation], "answers") for name, evaluation in evaluations.items()}
        metrics: dict[str, Any] = {"kl": mean_divergence(policy, reference, [*answers.values()][-1], hardware)}
        if reward:
            # As samples of one prompt, the answers share its pass.
            together = zip(*answers.values(), strict=True)
            rows = [own[0] | {"samples": [row["samples"][0] for row in own]} for own in together]
            reward_rows(reward, rows, hardware)
            apart = {name: [{"samples": [row["samples"][n]]} for row in rows] for n, name in enumerate(answers)}
            metrics["rewards"] = {name: describe(own).get("reward") for name, own in apart.items()}
            if None in metrics["rewards"].values():
                raise UserError("No answer to a validation prompt fits the reward model's context.")
        return {"metrics": metrics}

    return workspace.build("reward and KL", step, work)
