"""The stages that sample answers, score them and pick among them."""

from statistics import fmean

from ....core.artifacts import Artifact, Draft, Outcome, Source, Step
from ....core.batches import deal, rows_of
from ....core.documents import tally
from ....core.errors import UserError
from ....core.inputs import Function
from ....core.jsonl import write_jsonl
from ....core.recipe.training import Sampling
from ....core.workspace import Workspace
from ...steps import model_step
from ...verify.applying import apply_rule
from ..choosing import compare_picks, describe, pick_dialogs


def score_answers(workspace: Workspace, reward: Source, answers: Artifact) -> Artifact:
    step, hardware = model_step(workspace, "scores", {}, reward=reward, data=answers)

    def work(draft: Draft) -> Outcome:
        from ..scoring import reward_rows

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
    step, hardware = model_step(workspace, "samples", settings, model=model, reward=reward, prompts=prompts, **gate)

    def work(draft: Draft) -> Outcome:
        from ..answering import answer
        from ..scoring import reward_rows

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
        rows = rows_of([samples], "samples")
        if samples.manifest["inputs"].get("rule") != rule.key:  # As their gate, it has scored them already.
            apply_rule(rule, rows)
        return {"metrics": compare_picks(rows)}

    return workspace.build("check the picks", Step("picks", 1, inputs={"samples": samples.key, "rule": rule.key}), work)
