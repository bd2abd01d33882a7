"""The stages of evaluation: a model on a task, and one model against another."""

from collections import Counter
from collections.abc import Sequence

from ...core.artifacts import Artifact, Draft, Outcome, Source, Step
from ...core.dialogs import Row
from ...core.documents import tally
from ...core.errors import UserError
from ...core.inputs import Function
from ...core.jsonl import read_jsonl, write_jsonl
from ...core.recipe.evaluation import Eval
from ...core.recipe.training import Decoding
from ...core.workspace import Workspace
from ..judge.judging import Referee
from ..posttrain.choosing import describe
from ..steps import model_step
from ..verify.finding import VERIFIERS, find_verifier
from . import marking
from .shots import draw_shots
from .tasks import NEEDLE, Task

Scorer = Function | Source | Referee
ANSWERS, COMPARISON = "answers.jsonl", "comparison.jsonl"


def evaluate_task(
    workspace: Workspace,
    config: Eval,
    model: Source,
    task: Task,
    seed: int = 0,
    usual: Decoding | None = None,
    scorer: Scorer | None = None,
) -> Artifact:
    """`usual` is the decoding where `config` gives none. Prompts need a `scorer`, and refusals may have a judge."""
    if task.kind not in (*VERIFIERS, "prompts"):
        return read_task(workspace, config, model, task, seed)
    answers = answer_task(workspace, config, model, task, seed, usual)
    chosen = scorer or find_verifier(task.kind, config.sandbox)
    step, hardware = model_step(workspace, "task-scores", {"own": not scorer}, answers=answers, scorer=chosen)

    def work(draft: Draft) -> Outcome:
        rows = read_jsonl(answers.path / ANSWERS)
        dropped = Counter(answers.counts["dropped"])
        metrics = answers.metrics
        if isinstance(chosen, Referee):
            dropped += marking.by_judge(rows, chosen, task.kind == "refusal", draft.scratch)
            metrics = metrics | chosen.labelled_by
        elif isinstance(chosen, Source):
            dropped += marking.by_reward(rows, chosen, hardware)
        elif scorer:
            marking.by_rule(rows, chosen)
        else:
            marking.by_verifier(rows, chosen, config.sandbox)
        return conclude(draft, task, rows, dropped, metrics)

    return workspace.build(f"{task.name}: scores", step, work)


def rows_in(source: Source | None) -> list[Row]:
    return read_jsonl(source.path) if source else []


def read_task(workspace: Workspace, config: Eval, model: Source, task: Task, seed: int) -> Artifact:
    shots = (config.shots or 0) if task.examples else 0
    settings: dict[str, Row] = {
        "perplexity": {"window": config.window},
        NEEDLE: config.needle.keyed() | {"limit": task.limit},
    }
    own = {"kind": task.kind, "shots": shots, "seed": seed} | settings.get(task.kind, {})
    step, hardware = model_step(workspace, "task-likelihoods", own, model=model, rows=task.rows, examples=task.examples)

    def work(draft: Draft) -> Outcome:
        from .reading import Reader

        rows = rows_in(task.rows)
        reader = Reader(model, hardware)
        metrics = {}
        if task.kind == NEEDLE:
            scored = reader.needle(config.needle, "\n\n".join(row["text"] for row in rows), task.limit, seed)
        elif task.kind == "perplexity":
            scored = reader.perplexity(rows, config.window)
        else:
            scored = reader.endings(rows, draw_shots(rows, rows_in(task.examples), shots, seed))
            metrics = {"shots": shots, "truncated": sum(row["truncated"] for row in scored)}
        return conclude(draft, task, scored, reader.dropped, metrics)

    return workspace.build(task.name, step, work)


def answer_task(
    workspace: Workspace, config: Eval, model: Source, task: Task, seed: int = 0, usual: Decoding | None = None
) -> Artifact:
    """A step of its own, so that another scorer needs no new answers."""
    decoding = config.decoding(usual)
    own = decoding.keyed() | {
        "kind": task.kind,
        "k": config.k,
        "chat": config.chat,
        "shots": config.shots,
        "seed": seed,
    }
    step, hardware = model_step(workspace, "task-answers", own, model=model, rows=task.rows, examples=task.examples)

    def work(draft: Draft) -> Outcome:
        from .writing import write_answers

        given = rows_in(task.rows), rows_in(task.examples)
        asked, manner = write_answers(model, task.kind, *given, config, decoding, seed, hardware, draft.scratch)
        rows: list[Row] = [row | {"eval_id": number} for number, row in enumerate(asked) if row["samples"]]
        write_jsonl(draft.path / ANSWERS, rows)
        metrics = {"kind": task.kind, "examples": len(rows)} | manner | describe(rows)
        return {"counts": tally(len(rows), {"too_long": len(asked) - len(rows)}), "metrics": metrics}

    return workspace.build(f"{task.name}: answers", step, work)


def nothing_left(task: Task, dropped: Counter[str], rows: Sequence[Row]) -> UserError:
    said = [own["judge_said"] for row in rows[:1] for own in [row, *row.get("samples", [])] if "judge_said" in own]
    advice = f" The judge first said {str(said[0])[:300]!r}. Try another, or raise its max_new_tokens." if said else ""
    return UserError(f"No example of {task.name} could be scored: {dict(+dropped)}.{advice}")


def conclude(draft: Draft, task: Task, rows: list[Row], dropped: Counter[str], metrics: Row) -> Outcome:
    from .estimates import summarise

    if not (scored := [row for row in rows if row["scores"]]):
        raise nothing_left(task, dropped, rows)
    write_jsonl(draft.path / ANSWERS, rows)
    summary = summarise(scored, perplexity=task.kind in ("cloze", "perplexity"))
    metrics = metrics | {"kind": task.kind, "examples": len(scored)} | summary
    return {"counts": tally(len(scored), dropped), "metrics": metrics}


def compare_models(
    workspace: Workspace, task: Task, first: Artifact, second: Artifact, judge: Referee | None = None
) -> Artifact:
    """By their scores on a task, or with a `judge`, by its choice between their answers."""

    def work(draft: Draft) -> Outcome:
        from . import comparing

        ones, others = ({row["eval_id"]: row for row in read_jsonl(own.path / ANSWERS)} for own in (first, second))
        matched = [(row, others[example]) for example, row in ones.items() if example in others]
        matched = [pair for pair in matched if judge or all(row["scores"] for row in pair)]
        dropped = Counter(not_scored_for_both=len(ones | others) - len(matched))
        if not matched:
            raise nothing_left(task, dropped, [])
        rows, metrics = comparing.by_judge(matched, judge, draft.scratch) if judge else comparing.by_scores(matched)
        dropped.update(row["reason"] for row in rows if not row["winner"])
        if not (decided := [row for row in rows if row["winner"]]):
            raise nothing_left(task, dropped, rows)
        write_jsonl(draft.path / COMPARISON, rows)
        return {"counts": tally(len(decided), dropped), "metrics": comparing.win_rate(decided) | metrics}

    inputs = {"first": first.key, "second": second.key, "judge": judge and judge.key}
    return workspace.build(f"{task.name}: comparison", Step("task-comparison", 1, {}, inputs), work)
