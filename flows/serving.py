"""`herder serve`, as a function: the dashboard, and the recipes on their schedules."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ..core.errors import UserError
from ..core.progress import working_on
from ..core.recipe.load import find_recipe, load_recipe
from ..core.storage import place
from .dashboard.home import prefect_home
from .dashboard.server import prefect_server, settings
from .job import recipe_name


def serve(
    recipes: Sequence[str | Path],
    workspace: Path | str,
    overrides: Sequence[str | dict[str, Any]] = (),
    host: str = "127.0.0.1",
    port: int = 0,
    ready: Callable[[dict[str, Any]], None] = print,
) -> None:
    """Until SIGINT or SIGTERM. `ready` is given the dashboard's address and the deployments."""
    root, paths = place(workspace), [find_recipe(str(name), Path()).absolute() for name in recipes]
    loaded = [load_recipe(path, overrides) for path in paths]
    for recipe in loaded:
        recipe.require_all()
    for name, count in Counter(map(recipe_name, paths)).items():
        if count > 1:
            raise UserError(f'{count} of the recipes are called "{name}". Rename their files.')
    (home := prefect_home(root)).mkdir(parents=True, exist_ok=True)
    try:
        only_one = FileLock(home / "dashboard.lock").acquire(blocking=False)
    except Timeout:
        raise UserError(f"Another `herder serve` has {root}. Stop it, and give one of them all the recipes.") from None
    # Several runs share the terminal, so they write lines and draw no bars.
    with only_one, prefect_server(root, (host, port)) as address, settings(TTY_COMPATIBLE="0"):
        with working_on("starting Prefect"):
            from .deployment import Deployment
            from .scheduling import Scheduler

            url, own_server = address(), not os.environ.get("PREFECT_API_URL")
        deployments = [Deployment(path, str(root), overrides, own) for path, own in zip(paths, loaded, strict=True)]
        Scheduler(root, deployments, own_server).run(url, ready)
