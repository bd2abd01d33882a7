"""What `herder scaling` has found, as people read it."""

from collections.abc import Callable, Sequence
from typing import Any

from ..core.recipe.scaling import PRESENT
from ..flows.scaling.findings import as_yaml
from ..flows.tables import listed, short
from .terminal import printable, say, table

WIDEST = 6
"""Groups in one table."""
ESTIMATES: dict[str, tuple[str, Callable[[float], str]]] = {
    "alpha": ("α: the best tokens grow as compute to the power", "{:.3f}".format),
    "params_exponent": ("1 − α: the best parameters, to the power", "{:.3f}".format),
    "coefficient": ("coefficient: tokens = coefficient · FLOPs^α", "{:.3g}".format),
    "tokens": ("tokens", short),
    "params": ("parameters", short),
    "loss": ("loss", "{:.4f}".format),
}
SCORES = {"nll": ("normalised NLL", "{:.3f}".format), "accuracy": ("accuracy", "{:.1%}".format)}


def span(bounds: Sequence[float] | None, shown: Callable[[float], str] = "{:+.4f}".format) -> str:
    return " to ".join(map(shown, bounds or ()))


def level(result: dict[str, Any]) -> str:
    return f"{100 * result['confidence']:g}% interval"


def law(result: dict[str, Any]) -> None:
    if minima := result["budgets"]:
        rows = (
            (f"{m['flops']:.3g}", m["runs"], short(m["tokens"]), short(m["params"]), f"{m['loss']:.4f}") for m in minima
        )
        table("The minimum of each budget", [">FLOPs", ">runs", ">tokens", ">parameters", ">loss"], rows)
    else:
        formula = "loss = {E:.4g} + {A:.4g} / params^{a:.4f} + {B:.4g} / tokens^{b:.4f}".format(**result["surface"])
        say(f"The parametric fit of {result['counts']['kept']:,} runs: {formula}")
    estimates = [
        (title, shown(result[name]), span(result["intervals"][name], shown))
        for name, (title, shown) in ESTIMATES.items()
    ]
    for task, own in result["benchmarks"].items():
        estimates += [
            (f"{task}: {title}", shown(own[name]), span(own["intervals"][name], shown))
            for name, (title, shown) in SCORES.items()
            if own[name] is not None
        ]
    title = f"The best run of {result['budget']:.3g} FLOPs, {result['reach']:,.4g} times the largest run's"
    table(title, ["", ">estimate", ">95% interval"], estimates)
    if check := result.get("check"):
        say(
            f"\nA run of {check['flops']:.3g} FLOPs, which was not fitted, has a loss of {check['loss']:.4f}. "
            f"The law gives {check['predicted_loss']:.4f}, an error of {check['error']:+.2%}."
        )


def losses(title: str, entries: Sequence[dict[str, Any]]) -> None:
    groups = list(entries[0]["losses"])[:WIDEST]
    rows = ([own["name"], f"{own['loss']:.4f}", *(f"{own['losses'][g]:.4f}" for g in groups)] for own in entries)
    table(title, ["", ">loss", *(f">{printable(group)}" for group in groups)], rows)


def mixes(result: dict[str, Any]) -> None:
    check = result["check"]
    losses(f"Validation loss at size {short(result['size'])}, on {short(result['tokens'])} tokens", result["ranking"])
    losses(
        f"At size {short(check['size'])}, on {short(check['tokens'])} tokens, over {check['seeds']} seeds",
        check["mixes"],
    )
    say(f'\nThe loss of "{check["candidate"]}" differs from the present mix\'s by {check["difference"]:+.4f}.')
    if check["interval"]:
        meaning = "within" if check["interval"][0] <= 0 <= check["interval"][1] else "beyond"
        say(f"That is {meaning} the noise between seeds: its {level(result)} is {span(check['interval'])}.")
    say("The present mix stands." if result["best"] == PRESENT else f'The settings are those of "{result["best"]}".')


def probe(result: dict[str, Any]) -> None:
    entries = sorted([result["control"], *result["candidates"]], key=lambda own: own["score"])
    title = f"annealing on {short(result['annealing_tokens'])} tokens, {result['share']:.0%} of them the candidate's"
    losses(f"Validation loss after {title}", entries)
    measure = "validation loss" if result["measure"] == "loss" else "the tasks' normalised NLL"
    pairs = [*(own | {"against": result["control"]["name"]} for own in result["candidates"]), *result["pairs"]]
    table(
        f"Differences in {measure}, over {result['seeds']} seeds",
        ["", "against", ">difference", f">{level(result)}", "verdict"],
        ((p["name"], p["against"], f"{p['difference']:+.4f}", span(p["interval"]), p["verdict"]) for p in pairs),
    )
    say(f"\nFrom seed to seed, the control has a standard deviation of {result['control']['noise']:.4f}.")


def findings(show: Callable[[dict[str, Any]], None], out: str | None, result: dict[str, Any]) -> None:
    show(result)
    if dropped := result["counts"]["dropped"]:
        say(f"Dropped: {listed(dropped)}")
    for notice in result["notices"]:
        say(f"Note: {notice}")
    if result["settings"]:
        say(f"\nFor a recipe:\n\n{as_yaml(result['settings'])}")
    if out:
        say(f"Wrote {', '.join(sorted([*result['files'], 'manifest.json']))} in {out}")
