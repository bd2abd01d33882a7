"""The stages of post-training. Each says what its result depends on, and imports its work only to do it."""

from collections.abc import Sequence
from typing import Any

from ...core.artifacts import Artifact, Draft, Outcome, Source, Step
from ...core.dialogs import RANKS, Row
from ...core.documents import tally
from ...core.imports import deal
from ...core.inputs import Function
from ...core.jsonl import read_jsonl, write_jsonl
from ...core.recipe.posttrain import Dpo, Evaluation, Preferences, Ranking, Sampling, Training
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
    return Step(stage, 1, config | {"precision": hardware.precision}, keys), hardware


def rows_of(artifacts: Sequence[Artifact], name: str) -> list[Row]:
    return read_jsonl(*(artifact.path / f"{name}.jsonl" for artifact in artifacts))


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
        from .reward import train_reward

        rows, checks = rows_of(preferences, "preferences"), rows_of(preferences[-1:], "validation")
        return train_reward(draft, base, rows, checks, config, seed, hardware)

    return workspace.build("reward model", step, work)


def score_preferences(workspace: Workspace, reward: Source, preferences: Artifact) -> Artifact:
    step, hardware = prepare(workspace, "scores", {}, reward=reward, data=preferences)

    def work(draft: Draft) -> Outcome:
        from .scoring import reward_answers

        rows = rows_of([preferences], "preferences")
        ranks = [[rank for rank in RANKS if rank in row] for row in rows]
        answers = [[row[rank] for rank in own] for row, own in zip(rows, ranks, strict=True)]
        for row, own, scores in zip(rows, ranks, reward_answers(reward, rows, answers, hardware), strict=True):
            row["rewards"] = dict(zip(own, scores, strict=True))
        write_jsonl(draft.path / "scores.jsonl", rows)
        scored = [row["rewards"] for row in rows if None not in row["rewards"].values()]
        wins = [(s["chosen"] > s["rejected"]) + (s["chosen"] == s["rejected"]) / 2 for s in scored]
        metrics = {"accuracy": sum(wins) / len(wins)} if wins else {}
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
    settings = config.keyed("keep_rounds") | {"round": number, "seed": seed}
    step, hardware = prepare(workspace, "samples", settings, model=model, reward=reward, prompts=prompts)

    def work(draft: Draft) -> Outcome:
        from .answering import answer
        from .choosing import describe, pick_dialogs
        from .scoring import reward_samples

        rows = rows_of([prompts], "train")
        rows = deal(rows, config.prompts_per_round, number, f"samples {seed}") if number else rows
        rows = answer(model, rows, config.k, config, [seed, number or 0, 0], hardware, draft.scratch)
        if reward:
            reward_samples(reward, rows, hardware)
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
        from .sft import train_sft

        steps = sum(stage.metrics["steps"] for stage in as_long_as) or config.steps
        rows, checks = rows_of(dialogs, "dialogs"), rows_of(dialogs[:1], "validation")
        return train_sft(draft, base, rows, checks, config.model_copy(update={"steps": steps}), seed, hardware)

    return workspace.build("SFT", step, work)


def align(
    workspace: Workspace, config: Dpo, model: Source, preferences: Artifact, seed: int = 0, validate: bool = False
) -> Artifact:
    """With `validate`, it is measured on the validation pairs, which takes two passes over them."""
    settings = config.keyed() | {"seed": seed, "validate": validate}
    step, hardware = prepare(workspace, "dpo", settings, model=model, data=preferences)

    def work(draft: Draft) -> Outcome:
        from .dpo import train_dpo

        rows, checks = rows_of([preferences], "preferences"), rows_of([preferences], "validation") if validate else []
        return train_dpo(draft, model, rows, checks, config, seed, hardware)

    return workspace.build("DPO", step, work)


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
        from .scoring import reward_samples, rule_scores

        asked = answer(model, read_jsonl(prompts.path), 1, config, [seed, 0, 0], hardware, draft.scratch)
        rows = [row for row in asked if row["samples"]]
        if isinstance(judge, Function):
            for row in rows:
                [row["samples"][0]["score"]] = rule_scores(judge, row)
        elif judge:
            reward_samples(judge, rows, hardware)
        write_jsonl(draft.path / "answers.jsonl", rows)
        return {"counts": tally(len(rows), {"too_long": len(asked) - len(rows)}), "metrics": describe(rows)}

    return workspace.build(title, step, work)
