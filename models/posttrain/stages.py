"""The stages of post-training. Each says what its result depends on, and imports its work only to do it."""

import math
from collections.abc import Sequence
from functools import partial
from statistics import fmean
from typing import Any

from ...core.artifacts import Artifact, Draft, Outcome, Source, Step
from ...core.dialogs import Row
from ...core.documents import tally
from ...core.errors import UserError
from ...core.imports import deal
from ...core.inputs import Function
from ...core.jsonl import read_jsonl, write_jsonl
from ...core.recipe.posttrain import Evaluation, Preferences
from ...core.recipe.training import Dpo, Ranking, Sampling, Training
from ...core.workspace import Workspace
from ..hardware import Hardware, choose_hardware

RULE_PROMPTS = 1000


def prepare(workspace: Workspace, stage: str, config: dict[str, Any], **inputs: Any) -> tuple[Step, Hardware]:
    """Inputs are things with a key, lists of them, or None."""
    hardware = choose_hardware(workspace.engine)
    keys = {
        name: [v.key for v in value] if isinstance(value, list) else value and value.key
        for name, value in inputs.items()
    }
    return Step(stage, 2, config | {"precision": hardware.precision}, keys), hardware


def rows_of(artifacts: Sequence[Artifact], name: str) -> list[Row]:
    return read_jsonl(*(artifact.path / f"{name}.jsonl" for artifact in artifacts))


def fit(kind: Any, hardware: Hardware, workspace: Workspace, draft: Draft, model: Source, *rest: Any) -> Outcome:
    """`kind` is the trainer's class, and `rest` are the rows, the held-out rows, the settings and the seed."""
    from ..ranks import spread
    from .training import Job, train

    job = Job._make([draft, model, *rest, workspace.artifacts])
    return spread(partial(train, kind, job), model, hardware, grouped=True)[0]


def label_preferences(
    workspace: Workspace,
    config: Preferences,
    models: Sequence[Source],
    prompts: Artifact,
    rule: Function,
    number: int = 1,
    seed: int = 0,
) -> Artifact:
    """Two models answer each prompt, or one does twice, and the rule chooses."""
    settings = config.keyed() | {"round": number, "seed": seed}
    step, hardware = prepare(workspace, "preferences", settings, models=list(models), prompts=prompts, rule=rule)

    def work(draft: Draft) -> Outcome:
        from .answering import answer
        from .choosing import label_pairs

        train = deal(rows_of([prompts], "train"), config.per_round or RULE_PROMPTS, number, f"preferences {seed}")
        rows = train + rows_of([prompts], "validation")
        first, second = (
            answer(model, rows, 1, config, [seed, number, side], hardware, draft.scratch)
            for side, model in enumerate((models[0], models[-1]), 1)
        )
        pairs, counts = label_pairs(first[: len(train)], second[: len(train)], rule)
        write_jsonl(draft.path / "preferences.jsonl", pairs)
        write_jsonl(draft.path / "validation.jsonl", label_pairs(first[len(train) :], second[len(train) :], rule)[0])
        return {"counts": counts, "metrics": {"labelled_by": f"the rule {rule.name}"}}

    return workspace.build("preferences", step, work)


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
) -> Artifact:
    """K answers to round `number`'s share of the prompts, or to all, and the reward model's pick of each K."""
    settings = config.keyed("keep_rounds", "server") | {"round": number, "seed": seed}
    if config.server:  # Its command may name other weights, or another precision.
        settings["server"] = list(config.server.command) or "url"
    step, hardware = prepare(workspace, "samples", settings, model=model, reward=reward, prompts=prompts)

    def work(draft: Draft) -> Outcome:
        from .answering import answer
        from .choosing import describe, pick_dialogs
        from .scoring import reward_rows

        rows = rows_of([prompts], "train")
        rows = deal(rows, config.prompts_per_round, number, f"samples {seed}") if number else rows
        rows = answer(model, rows, config.k, config, [seed, number or 0, 0], hardware, draft.scratch, config.server)
        if reward:
            reward_rows(reward, rows, hardware)
        dialogs, counts = pick_dialogs(rows)
        write_jsonl(draft.path / "samples.jsonl", rows)
        write_jsonl(draft.path / "dialogs.jsonl", dialogs)
        return {"counts": counts, "metrics": describe(rows)}

    return workspace.build("rejection sampling", step, work)


def check_picks(workspace: Workspace, samples: Artifact, rule: Function) -> Artifact:
    """Measure the picks by the rule. Nothing is trained on the result."""

    def work(draft: Draft) -> Outcome:
        from .choosing import compare_picks

        return {"metrics": compare_picks(rows_of([samples], "samples"), rule)}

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


def average_models(
    workspace: Workspace,
    models: Sequence[Source],
    weights: Sequence[float] | None = None,
    checks: Artifact | None = None,
    greedy: bool = False,
) -> Artifact:
    """Their weighted mean, or the plain mean of those that a greedy search keeps. It is measured on the `checks`."""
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

        rows = rows_of([checks], "answers") if checks else []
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
        from .scoring import reward_rows, rule_scores

        asked = answer(model, read_jsonl(prompts.path), 1, config, [seed, 0, 0], hardware, draft.scratch)
        rows = [row for row in asked if row["samples"]]
        if isinstance(judge, Function):
            for row in rows:
                [row["samples"][0]["score"]] = rule_scores(judge, row)
        elif judge:
            reward_rows(judge, rows, hardware)
        write_jsonl(draft.path / "answers.jsonl", rows)
        return {"counts": tally(len(rows), {"too_long": len(asked) - len(rows)}), "metrics": describe(rows)}

    return workspace.build(title, step, work)
