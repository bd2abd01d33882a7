"""Plots as SVG, in which all text stays text."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from .downstream import sigmoid
from .fitting import Fitted

LONGEST_NAME, MOST_PANELS = 40, 24
INK, ACCENT, FAINT = "#1f3b57", "#c2185b", "#999999"


def label(name: str) -> str:
    """XML has no place for control characters."""
    name = re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]", "\ufffd", name)
    return name if len(name) <= LONGEST_NAME else f"{name[: LONGEST_NAME // 2 - 1]}…{name[-LONGEST_NAME // 2 :]}"


@contextmanager
def panels(path: Path, rows: int, columns: int, size: tuple[float, float] = (4.4, 3.6)) -> Iterator[np.ndarray]:
    # A name with two dollar signs is no formula. The salt keeps ids apart when several plots stand in one page.
    style: Any = {"svg.fonttype": "none", "text.parse_math": False, "svg.hashsalt": path.name, "font.size": 9}
    with rc_context(style | {"axes.spines.top": False, "axes.spines.right": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # The reader's fonts draw the text.
        figure = Figure((size[0] * columns, size[1] * rows), layout="constrained")
        yield figure.subplots(rows, columns, squeeze=False)
        figure.savefig(path, metadata={"Date": None, "Creator": None, "Format": None, "Type": None})


def logarithmic(axes: Axes, **titles: str) -> None:
    """Call it last: the ticks suit what has been drawn."""
    for name, title in titles.items():
        axes.set(**{f"{name}scale": "log", f"{name}label": title})
        axis = getattr(axes, f"{name}axis")
        low, high = axis.get_view_interval()
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 100 * low else (1,), numticks=7))
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:.0e}".replace("e+0", "e").replace("+", "")))
        axis.set_minor_formatter(NullFormatter())


def draw_lines(axes: Axes, fitted: Fitted) -> None:
    for line, colour in zip(fitted.lines, colormaps["viridis"](np.linspace(0, 0.9, len(fitted.lines))), strict=True):
        name = f"{line.flops:.2g}" + ", left out" * bool(line.fault)
        axes.plot(line.tokens, line.loss, "x" if line.fault else "o", color=colour, markersize=3.5, label=name)
        if not line.fault:
            tokens, loss = line.parabola.linspace(40)
            axes.plot(np.exp(tokens), loss, color=colour, linewidth=1)
            axes.plot(np.exp(line.vertex[0]), line.vertex[1], "D", color=ACCENT, markersize=4)
    if len(fitted.lines) <= 12:
        axes.legend(title="FLOPs", fontsize=7, frameon=False)
    axes.set(title="IsoFLOP curves", ylabel="loss")


def draw_law(path: Path, fitted: Fitted, check: dict[str, Any] | None) -> None:
    runs, result, law = fitted.runs, fitted.result, fitted.law
    budget = result["budget"]
    flops = np.geomspace(min(runs.flops.min(), budget), max(runs.flops.max(), (check or {}).get("flops", 0), budget))
    with panels(path, 1, 3) as [[first, *others]]:
        if fitted.lines:
            draw_lines(first, fitted)
            logarithmic(first, x="tokens")
        else:
            first.figure.colorbar(first.scatter(runs.tokens, runs.params, 10, runs.loss), label="loss")
            first.set(title="Runs")
            logarithmic(first, x="tokens", y="parameters")
        for axes, name in zip(others, ("tokens", "loss"), strict=True):
            axes.plot(runs.flops, getattr(runs, name), ".", color=FAINT, markersize=3, label="runs")
            axes.plot(flops, list(map(getattr(law, name), flops)), color=INK, linewidth=1, label="law")
            if minima := result["budgets"]:
                points = ([own[key] for own in minima] for key in ("flops", name))
                axes.plot(*points, "D", color=ACCENT, markersize=4, label="minima")
            axes.plot(budget, result[name], "*", color=INK, markersize=9, label="budget")
            if bounds := result["intervals"][name]:
                axes.vlines(budget, *bounds, color=INK)
            if check:
                axes.plot(check["flops"], check[name], "s", color="darkorange", markersize=5, label="larger run")
            logarithmic(axes, x="FLOPs", **({"y": name} if name == "tokens" else {}))
        others[0].set(title=f"Best tokens = {result['coefficient']:.3g} · FLOPs^{law.alpha:.3f}")
        others[1].set(title="Loss of the best run", ylabel="loss")
        others[1].legend(fontsize=7, frameon=False)


def draw_benchmarks(path: Path, fitted: Fitted) -> None:
    budget, benchmarks = fitted.result["budget"], fitted.result["benchmarks"]
    with panels(path, len(benchmarks), 2) as rows:
        for (first, second), (name, own) in zip(rows, benchmarks.items(), strict=True):
            scores = fitted.runs.benchmarks[name]
            first.plot(fitted.runs.flops, scores.nll[fitted.runs.rows], ".", color=FAINT, markersize=3)
            second.plot(scores.nll, scores.accuracy, ".", color=FAINT)
            if own["nll"]:
                flops = np.array([*own["best_runs"]["flops"], budget])
                first.plot(flops[:-1], own["best_runs"]["nll"], "D", color=ACCENT, markersize=4)
                line = own["nll"] + own["nll_per_decade"] * np.log10(flops / budget)
                first.plot(flops, line, "*-", color=INK, linewidth=1, markersize=9, markevery=[-1])
            if own["accuracy"] is not None:
                nll = np.linspace(min(own["nll"], np.nanmin(scores.nll)), max(own["nll"], np.nanmax(scores.nll)))
                second.plot(nll, sigmoid(nll, **own["sigmoid"]), color=INK, linewidth=1)
                second.plot(own["nll"], own["accuracy"], "*", color=INK, markersize=9)
            first.set(title=label(name), ylabel="normalised NLL")
            second.set(xlabel="normalised NLL", ylabel="accuracy")
            logarithmic(first, x="FLOPs")


def draw_differences(path: Path, runs: dict[str, list[dict[str, float]]], against: str) -> None:
    """`runs` has each treatment's measures, seed by seed. Dots are differences from `against`, and bars their means."""
    measures, names = list(runs[against][0])[:MOST_PANELS], [name for name in runs if name != against]
    columns = min(3, len(measures))
    with panels(path, -(-len(measures) // columns), columns, (4.4, 1.1 + 0.3 * len(names))) as grid:
        for axes in grid.flat[len(measures) :]:
            axes.remove()
        for axes, measure in zip(grid.flat, measures, strict=False):
            axes.axvline(0, color=FAINT, linewidth=1)
            for place, name in enumerate(names):
                gaps = [own[measure] - other[measure] for own, other in zip(runs[name], runs[against], strict=True)]
                axes.barh(place, np.mean(gaps), 0.6, color=INK if np.mean(gaps) < 0 else ACCENT, alpha=0.4)
                axes.plot(gaps, [place] * len(gaps), ".", color=INK)
            axes.set_yticks(range(len(names)), list(map(label, names)))
            axes.locator_params("x", nbins=5)
            axes.set(title=label(measure), xlabel=f"difference from {against}", ylim=(len(names) - 0.4, -0.6))
