"""`herder serve`."""

import sys
from argparse import Namespace
from typing import Any

from ..flows.serving import serve
from .options import overrides_from, report
from .recipes import workspace_of
from .terminal import say, table


def serve_command(options: Namespace) -> None:
    def ready(served: dict[str, Any]) -> None:
        report(options, served, show)
        sys.stdout.flush()

    serve(options.recipes, workspace_of(options), overrides_from(options), options.host, options.port, ready)


def when(recipe: dict[str, Any]) -> str:
    causes = [f"{recipe['cron']} ({recipe['timezone'] or 'UTC'})"] if recipe["cron"] else []
    causes += ["on a new version of its corpus"] * bool(recipe["corpus"]) + ["on new labels"] * bool(recipe["labels"])
    return ", ".join(causes) or "when started from the dashboard"


def show(served: dict[str, Any]) -> None:
    if served["recipes"]:
        table("Recipes", ["recipe", "runs"], ((name, when(own)) for name, own in served["recipes"].items()))
    say(f"\nDashboard: {served['dashboard'] or 'that of the server named by PREFECT_API_URL'}")
    say("Ctrl-C stops it, and cancels its runs.")
