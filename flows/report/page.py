"""The report as HTML. The page has no script, and its policy lets the browser run none and fetch nothing."""

import base64
import hashlib
from datetime import datetime
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template

from ..tables import listed, short
from . import charts
from .job import Row

HERE = Path(__file__).parent


def whole(number: float | None) -> str:
    return "" if number is None else f"{round(number):,}"


def figure(number: object) -> str:
    if isinstance(number, bool):
        return "yes" if number else "no"
    if isinstance(number, float) and not 1000 <= abs(number) < 1e9:
        return f"{round(number, 12) + 0:.3g}"
    return whole(number) if isinstance(number, int | float) else "" if number is None else str(number)


def percent(share: float | None) -> str:
    """What is nearly nothing or nearly all is not rounded to it."""
    if share is None:
        return ""
    if 1e-12 < share < 0.0005 or 0.9995 < share < 1 - 1e-12:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{100 * share:.1f}".removesuffix(".0") + "%"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    unit, size = ("h", 3600) if seconds >= 5400 else ("min", 60) if seconds >= 90 else ("s", 1)
    return f"{seconds / size:,.1f} {unit}" if seconds >= 0.05 else "<0.1 s"


def moment(stamp: str) -> str:
    return f"{datetime.fromisoformat(stamp):%Y-%m-%d %H:%M} UTC"


def words(name: str) -> str:
    return name.replace("_", " ")


@cache
def template() -> Template:
    environment = Environment(
        loader=FileSystemLoader(HERE), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {
        own.__name__: own for own in (whole, figure, percent, duration, moment, words, short, listed)
    }
    environment.globals["charts"] = charts
    return environment.get_template("page.html")


def render(report: Row, plots: dict[str, Path]) -> str:
    style = (HERE / "page.css").read_text("utf-8")
    # As an image, an SVG file can do nothing but be drawn.
    images = {name: base64.b64encode(path.read_bytes()).decode() for name, path in plots.items()}
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    return template().render(report, style=style, style_digest=digest, images=images)
