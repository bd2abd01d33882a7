"""`herder report`."""

from argparse import Namespace
from typing import Any

from ..flows.report import write_report
from .options import report
from .parser import WORKSPACE
from .terminal import nearby, say


def show(result: dict[str, Any]) -> None:
    for problem in result["problems"]:
        say(f"Note: {problem}")
    state = f", {result['state']}" if result["state"] else ""
    say(f"Wrote {nearby(result['page'])} ({result['name']}{state}). Open it in a browser.")


def report_command(options: Namespace) -> None:
    folder, page = options.job or options.workspace or WORKSPACE, options.out or options.page
    report(options, write_report(folder, page, options.run, options.workspace), show)
