"""The stages that make preferences: two models answer, and the rule, the judge or people choose."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ...core.artifacts import Artifact, Draft, Outcome, Source, Step, digest
from ...core.batches import deal, rows_of
from ...core.dialogs import Row
from ...core.documents import add_counts, tally
from ...core.inputs import Function
from ...core.jsonl import write_jsonl
from ...core.labels.pairs import Label, blind_pair, rank_pairs
from ...core.recipe.evaluation import Judge
from ...core.recipe.posttrain import Labeller, Preferences
from ...core.workspace import Workspace
from ..judge.judging import compare, find_judge
from ..steps import model_step
from ..verify.applying import apply_rule
from .choosing import is_whole, label_pairs

SIDES = {"train": "preferences", "validation": "validation"}
# People and judges are asked about one validation pair for so many others. A rule's answers cost nothing.
PAIRS_PER_CHECK = 5


class Asking(NamedTuple):
    labeller: Labeller
    prompts: int
    round: int
    seed: int


def answer_twice(
    workspace: Workspace,
    config: Preferences,
    models: Sequence[Source],
    prompts: Artifact,
    held_out: Artifact,
    asking: Asking,
) -> Artifact:
    """Two models answer each prompt, or one does twice. Some validation prompts are asked too."""
    settings = config.keyed("per_round", "sources") | asking._asdict()
    step, hardware = model_step(
        workspace, "candidates", settings, models=list(models), prompts=prompts, checks=held_out
    )
    labeller, count, number, seed = asking

    def work(draft: Draft) -> Outcome:
        from .answering import answer

        order = f"preferences {seed}" if labeller == "rule" else f"{labeller} {seed}"
        train = deal(rows_of([prompts], "train"), count, number, order)
        checks = rows_of([held_out], "validation")
        checks = checks if labeller == "rule" else deal(checks, count // PAIRS_PER_CHECK, number, order)
        first, second = (
            answer(model, train + checks, config.k, config, [seed, number, side], hardware, draft.scratch)
            for side, model in enumerate((models[0], models[-1]), 1)
        )
        rows = [one | {"samples": one["samples"] + other["samples"]} for one, other in zip(first, second, strict=True)]
        write_jsonl(draft.path / "train.jsonl", rows[: len(train)])
        write_jsonl(draft.path / "validation.jsonl", rows[len(train) :])
        return {"counts": tally(len(train), {})}

    return workspace.build("answers to compare", step, work)


def label_by_rule(workspace: Workspace, answers: Artifact, rule: Function) -> Artifact:
    def work(draft: Draft) -> Outcome:
        counts = {}
        for side, name in SIDES.items():
            apply_rule(rule, rows := rows_of([answers], side))
            pairs, counts[side] = label_pairs(rows)
            write_jsonl(draft.path / f"{name}.jsonl", pairs)
        return {"counts": counts["train"], "metrics": {"labelled_by": f"the rule {rule.name}"}}

    step = Step("preferences", 3, inputs={"answers": answers.key, "rule": rule.key})
    return workspace.build("preferences", step, work)


def two_answers(row: Row) -> Row | str:
    """A pair with a whole answer from each model, or the reason why there is none."""
    half = len(row["samples"]) // 2
    first, second = ([s["text"] for s in own if is_whole(s)] for own in (row["samples"][:half], row["samples"][half:]))
    if not (first and second):
        return "no_whole_sample" if half else "too_long"
    return next((blind_pair(row, one, other) for one in first for other in second if one != other), "identical")


def blind_pairs(workspace: Workspace, answers: Artifact) -> Artifact:
    """`pairs.jsonl`, in an order that hides which of them are for validation."""

    def work(draft: Draft) -> Outcome:
        found = {side: list(map(two_answers, rows_of([answers], side))) for side in SIDES}
        pairs = {side: [pair for pair in own if isinstance(pair, dict)] for side, own in found.items()}
        for side, own in pairs.items():
            write_jsonl(draft.path / f"{side}.jsonl", own)
        by_id = {pair["id"]: pair for own in pairs.values() for pair in own}
        write_jsonl(draft.path / "pairs.jsonl", (by_id[name] for name in sorted(by_id)))
        return {"counts": tally(len(pairs["train"]), Counter(why for why in found["train"] if isinstance(why, str)))}

    return workspace.build("blind pairs", Step("pairs", 1, inputs={"answers": answers.key}), work)


def write_rankings(draft: Draft, pairs: Artifact, labels: Mapping[str, Label], labeller: str) -> Outcome:
    counts = {}
    for side, name in SIDES.items():
        own = rows_of([pairs], side)
        rankings, counts[side] = rank_pairs(own, [labels.get(pair["id"]) for pair in own])
        write_jsonl(draft.path / f"{name}.jsonl", rankings)
    total = add_counts([counts["train"], tally(0, pairs.counts["dropped"])])
    return {"counts": total, "metrics": {"labelled_by": labeller}}


def label_by_people(workspace: Workspace, pairs: Artifact, labels: Mapping[str, Label]) -> Artifact:
    """Its key covers the labels of these pairs, so one that is put right later is taken up by the next run."""
    given = [labels.get(pair["id"]) for pair in rows_of([pairs], "pairs")] if pairs.done else None
    step = Step("preferences", 3, inputs={"pairs": pairs.key, "labels": digest(given)})
    return workspace.build("preferences", step, lambda draft: write_rankings(draft, pairs, labels, "people"))


def label_by_judge(workspace: Workspace, pairs: Artifact, config: Judge) -> Artifact:
    """An answer wins only if it does so in both orders."""
    judge = find_judge(workspace, config)

    def work(draft: Draft) -> Outcome:
        rows = rows_of([pairs], "pairs")
        found = compare(judge, [(row["prompt"], row["a"], row["b"]) for row in rows], draft.scratch)
        labels = {row["id"]: Label(own.winner) for row, own in zip(rows, found, strict=True) if own.winner}
        return write_rankings(draft, pairs, labels, f"the model {judge.chat.name}")

    return workspace.build("preferences", Step("preferences", 3, inputs={"pairs": pairs.key, "judge": judge.key}), work)
