"""`herder why`."""

from argparse import Namespace
from typing import Any

from ..pipelines.why import why
from .options import report
from .terminal import say, table

SHOWN_CHARACTERS, SHOWN_LINES = 600, 50


def named(page: dict[str, Any]) -> str:
    return " ".join(filter(None, [page["id"], page["url"] and f"({page['url']})"]))


def outcome(page: dict[str, Any]) -> str:
    return ": ".join(filter(None, [f"dropped as {page['reason']}", page["cause"]])) if page["reason"] else "kept"


def shortened(text: str, size: int) -> str:
    return text if len(text) <= size else f"{text[:size]}…"


def show(page: dict[str, Any]) -> None:
    say(f"{named(page)} was {outcome(page)}.")
    for match in page["duplicates"]:
        say(f"It duplicates {named(match)}, which was {outcome(match)}.")
    if page["duplicate_of"] and not page["duplicates"]:
        say(f"It duplicates {page['duplicate_of']}, of an earlier corpus.")
    if scores := [(name, f"{own:.4g}" if isinstance(own, float) else str(own)) for name, own in page["scores"].items()]:
        half = (len(scores) + 1) // 2
        pairs = zip(scores[:half], [*scores[half:], ("", "")], strict=False)
        table("Scores", ["score", ">value", "score", ">value"], (left + right for left, right in pairs))
    if lines := page["removed_lines"]:
        rows = ((own["line"], own["rule"], shortened(own["text"] or "", 200)) for own in lines[:SHOWN_LINES])
        table(f"Lines removed: {len(lines):,}", [">line", "rule", "text"], rows)
    if page["text"] and not page["kept"]:
        say(f"\nIts text:\n{shortened(page['text'], SHOWN_CHARACTERS)}")
    say()


def show_all(result: dict[str, Any]) -> None:
    for page in result["pages"]:
        show(page)


def why_command(options: Namespace) -> None:
    report(options, {"pages": why(options.page, options.folder)}, show_all)
