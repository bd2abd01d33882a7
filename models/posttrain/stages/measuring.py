"""The stages that measure a round's model on held-out prompts."""

from collections import Counter
from collections.abc import Mapping
from statistics import fmean
from typing import Any

from ....core.artifacts import Artifact, Draft, Outcome, Source, Step
from ....core.batches import rows_of
from ....core.documents import tally
from ....core.errors import UserError
from ....core.inputs import Function
from ....core.jsonl import read_jsonl, write_jsonl
from ....core.recipe.evaluation import Judge
from ....core.recipe.posttrain import Evaluation
from ....core.workspace import Workspace
from ...judge.judging import find_judge, mark_samples
from ...steps import model_step
from ...verify.applying import apply_rule
from ..choosing import describe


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
    step, hardware = model_step(workspace, "evaluation", settings, model=model, prompts=prompts, judge=judge)

    def work(draft: Draft) -> Outcome:
        from ..answering import answer
        from ..scoring import reward_rows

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
    step, hardware = model_step(workspace, "comparison", {}, **inputs)

    def work(draft: Draft) -> Outcome:
        from ..divergence import mean_divergence
        from ..scoring import reward_rows

        answers = {name: rows_of([evaluation], "answers") for name, evaluation in evaluations.items()}
        metrics: dict[str, Any] = {"kl": mean_divergence(policy, reference, [*answers.values()][-1], hardware)}
        if reward:
            # As samples of one prompt, the answers share its pass.
            together = zip(*answers.values(), strict=True)
            rows = [own[0] | {"samples": [row["samples"][0] for row in own]} for own in together]
            reward_rows(reward, rows, hardware)
            rewards = [dict(zip(answers, (own["reward"] for own in row["samples"]), strict=True)) for row in rows]
            write_jsonl(draft.path / "rewards.jsonl", rewards)
            known = {name: [own[name] for own in rewards if own[name] is not None] for name in answers}
            if not all(known.values()):
                raise UserError("No answer to a validation prompt fits the reward model's context.")
            metrics["rewards"] = {name: fmean(own) for name, own in known.items()}
        return {"metrics": metrics}

    return workspace.build("reward and KL", step, work)


def mark_answers(workspace: Workspace, evaluation: Artifact, config: Judge, title: str) -> Artifact:
    """An answer that was cut off gets the lowest mark. One that the judge does not mark is left out of the mean."""
    judge = find_judge(workspace, config)

    def work(draft: Draft) -> Outcome:
        rows = rows_of([evaluation], "answers")
        for row in rows:
            row["samples"][0]["mark"] = config.scale[0]
        whole = [row for row in rows if row["samples"][0]["stopped"]]
        verdicts = [verdict for [verdict] in mark_samples(judge, whole, draft.scratch)]
        for row, verdict in zip(whole, verdicts, strict=True):
            row["samples"][0]["mark"] = verdict.value
        faults = Counter(verdict.fault for verdict in verdicts if verdict.fault)
        if verdicts and faults.total() == len(verdicts):
            raise UserError(f"The judge marked no answer. It first said: {verdicts[0].said[:200]!r}")
        write_jsonl(draft.path / "answers.jsonl", rows)
        counts = tally(len(rows) - faults.total(), evaluation.counts["dropped"] | faults)
        return {"counts": counts, "metrics": describe(rows) | {"labelled_by": f"the model {judge.chat.name}"}}

    return workspace.build(title, Step("marks", 1, inputs={"answers": evaluation.key, "judge": judge.key}), work)
