"""`herder run`, as a function."""

from pathlib import Path
from typing import Any

from ..core.progress import announce, working_on
from ..core.publish import claim, publish
from ..core.recipe.schema import Recipe
from ..core.storage import local_side, place
from ..core.workspace import DryRun
from .history import RunRecord
from .recipe import follow_recipe
from .server import prefect_server
from .summary import result_files, summarise


def run_recipe(recipe: Recipe, workspace: Path | str, name: str = "recipe", out: Path | None = None) -> dict[str, Any]:
    """Run what is not cached, put the results in `out`, and return their summary."""
    root = place(workspace)
    out = out or root / "results" / name
    claim(out)
    # The dry run finds missing files before any work starts, and is the whole run when all is cached.
    dry = DryRun(root, recipe.engine, out)
    result, record = follow_recipe(dry, recipe), RunRecord(local_side(root), name)
    with record.running():
        if all(visit.cached for visit in dry.visits):
            record.update(steps=[visit.describe() for visit in dry.visits])
            announce(name, f"all {len(dry.visits)} steps are cached")
        else:
            with prefect_server(local_side(root)) as address:
                with working_on("starting Prefect"):
                    from .orchestration import Orchestrated, orchestrate

                    url = address()
                result = orchestrate(recipe, Orchestrated(root, recipe.engine, out, record), url)
        summary = summarise(result)
        publish(out, summary, result_files(result), root)
    return summary | {"out": str(out)}
