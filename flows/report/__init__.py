"""One self-contained page about a finished or a running job."""

from pathlib import Path
from typing import Any

from ...core.errors import UserError
from ...core.storage import atomically, place
from .finding import find_job

MARK = b'<meta name="generator" content="herder">'


def page_path(name: Path | str) -> Path:
    """A page replaces nothing but an earlier report."""
    path = place(name)
    if path.is_dir() or not path.suffix:
        path /= "report.html"
    if path.is_file():
        with path.open("rb") as file:
            if (start := file.read(1000)) and MARK not in start:
                raise UserError(f"{path} is already there, and is not a report. Name another file with --page.")
    return path


def write_report(
    folder: Path | str, page: Path | str = "report.html", run: str | None = None, workspace: Path | str | None = None
) -> dict[str, Any]:
    """Write the page, and return what it says.

    `folder` is a workspace or a command's output. `run` is a recipe's name or a run's id, and by default the latest.
    """
    path, job = page_path(page), find_job(folder, run, workspace)
    from .gathering import gather
    from .page import render
    from .scaling import plots

    report = gather(job)
    with atomically(path) as partial:
        partial.write_text(render(report, plots(job)), encoding="utf-8")
    return {"page": str(path), **report}
