"""`herder eval`."""

from argparse import Namespace
from collections.abc import Iterator
from typing import Any

from ..core.errors import UserError
from ..core.inputs import find_model
from ..core.recipe.schema import Recipe
from ..core.workspace import Workspace
from ..flows.evaluation import answer_files, evaluate_models, is_for, manifest_of
from ..flows.tables import listed
from ..models.evaluate.estimates import SHARES
from ..models.evaluate.stages import Scorer
from ..models.evaluate.tasks import find_tasks
from ..models.judge.judging import Referee, find_judge
from ..models.verify.finding import find_verifier
from .options import hand_over, recipe_from, report, workspace_for
from .parser import WORKSPACE
from .terminal import nearby, say, table

SETTINGS = {"shots": "shots", "k": "k", "judge": "judge.model", "url": "judge.server.url", "rubric": "judge.rubric"}


def eval_command(options: Namespace) -> None:
    recipe = recipe_from(options, {f"eval.{key}": getattr(options, name) for name, key in SETTINGS.items()})
    if not options.out:  # The answers are kept in any case.
        options.workspace = options.workspace or WORKSPACE
    with workspace_for(options, recipe) as workspace:
        scorer = find_scorer(options, recipe, workspace)
        skip = bool(recipe.posttrain and recipe.posttrain.skip_bad_rows)
        pool = bool(scorer) and not isinstance(scorer, Referee)
        tasks = find_tasks(workspace, recipe.eval, options.task, options.limit, skip, pool)
        if (options.rule or options.reward or options.judge) and not any(is_for(scorer, task) for task in tasks):
            advice = " To have it judge these all the same, add --set eval.kind=prompts." if options.judge else ""
            raise UserError(f"No task has plain prompts for --rule, --reward or --judge to score.{advice}")
        model = find_model(options.model)
        versus = options.versus and find_model(options.versus)
        results = evaluate_models(workspace, recipe, tasks, model, versus, scorer)
        files = answer_files(results)
        manifest = hand_over(options, manifest_of(results, recipe), files)
        paths = {name: f"{options.out}/{name}" if options.out else nearby(path) for name, path in files.items()}
        report(options, manifest if options.out else manifest | {"saved": paths}, lambda _: show(manifest, paths))


def find_scorer(options: Namespace, recipe: Recipe, workspace: Workspace) -> Scorer | None:
    """An option comes before the recipe's judge, and that before its rule."""
    if sum(map(bool, (options.rule, options.reward, options.judge))) > 1:
        raise UserError("Say what scores the answers: only one of --rule, --reward and --judge.")
    if options.reward:
        return find_model(options.reward)
    if options.rule:
        return find_verifier(options.rule, recipe.eval.sandbox)
    if recipe.eval.judge.model or options.url or options.rubric:
        return find_judge(workspace, recipe.eval.judge, recipe.seed)
    return find_verifier(rule, recipe.eval.sandbox) if (rule := recipe.posttrain and recipe.posttrain.rule) else None


def figure(name: str, value: float, sign: str = "") -> str:
    return f"{value:{sign}.1%}" if name.startswith(SHARES) else f"{value:{sign}.4g}"


def span(name: str, interval: list[float] | None, sign: str = "") -> str:
    return " to ".join(figure(name, end, sign) for end in interval or [])


def score_rows(tasks: dict[str, Any]) -> Iterator[tuple[Any, ...]]:
    for task, own in tasks.items():
        for number, (name, interval) in enumerate(own.get("intervals", {}).items()):
            row: tuple[Any, ...] = ("", "") if number else (task, own["examples"])
            row += (name, figure(name, own[name]), span(name, interval))
            if name in own.get("versus", {}):
                row += (figure(name, own["versus"][name]),)
                if gap := own["comparison"]["differences"].get(name):
                    row += (figure(name, gap["difference"], "+"), span(name, gap["interval"], "+"))
            yield row


def contest(own: dict[str, Any]) -> tuple[Any, ...]:
    rate = figure("win_rate", own["win_rate"]), span("win_rate", own["intervals"]["win_rate"])
    return own["wins"], own["ties"], own["losses"], *rate, f"{own['p_value']:.2g}"


def notes(own: dict[str, Any]) -> Iterator[str]:
    if own.get("shots"):
        yield f"{own['shots']}-shot"
    if "length" in own:
        yield f"answers of {own['length']:.0f} tokens, {1 - own['stop_rate']:.0%} cut off by max_new_tokens"
    if own.get("truncated"):
        yield f"{own['truncated']:,} questions lost their beginning to the model's context"
    if own["counts"]["dropped"]:
        yield f"left out: {listed(own['counts']['dropped'])}"
    if "judge" in own:
        yield f"model-labelled, by {own['judge']}"
    if own.get("swayed_by_order"):
        yield f"{own['swayed_by_order']:,} of the ties are verdicts that changed with the order"


def show(manifest: dict[str, Any], paths: dict[str, str]) -> None:
    tasks = manifest["tasks"]
    compared = {name: own["comparison"] for name, own in tasks.items() if "comparison" in own}
    if rows := list(score_rows(tasks)):
        more = [">versus", ">difference", ">95% interval"] if compared else []
        table("Scores", ["task", ">examples", "score", ">value", ">95% interval", *more], rows)
    if compared:
        rows = [(name, *contest(own)) for name, own in compared.items()]
        table("Example by example", ["task", ">wins", ">ties", ">losses", ">win rate", ">95% interval", ">p"], rows)
    say()
    for name, own in tasks.items():
        for title, part in ((name, own), *((f"{name}, {key}", own.get(key)) for key in ("versus", "comparison"))):
            if part and (said := "; ".join(notes(part))):
                say(f"{title}: {said}")
    if manifest["data"]["dropped"]:
        say(f"Rows left out: {listed(manifest['data']['dropped'])}")
    for path in paths.values():
        say(f"Saved: {path}")
