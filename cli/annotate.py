"""`herder annotate`."""

import sys
import threading
from argparse import Namespace
from contextlib import suppress
from pathlib import Path

from ..core.errors import UserError
from ..core.labels.desk import Desk
from ..core.publish import PRIVATE, origin_of
from ..core.storage import place
from ..flows.annotate.server import annotation_server
from .options import report
from .parser import WORKSPACE
from .terminal import say


def find_desk(folder: Path) -> Desk:
    """In a workspace, or in that of an output folder."""
    root = origin_of(folder) if (folder / PRIVATE).is_dir() else folder
    if not (root / "artifacts").is_dir():
        raise UserError(
            f"{folder} is neither a workspace nor the --out of `herder posttrain`. Name the one that waits."
        )
    return Desk(root)


def annotate_command(options: Namespace) -> None:
    desk = find_desk(place(options.where or options.workspace or WORKSPACE))
    if options.labels:
        taken = sum(map(desk.take_sheet, options.labels))
        result = {"labels": taken, "unlabelled": len(desk.asked() - set(desk.labels()))}
        told = f"Read {taken:,} labels. {result['unlabelled']:,} are missing."
        return report(options, result, lambda _: say(told))
    with annotation_server(desk, options.port) as url, suppress(KeyboardInterrupt):
        report(options, {"url": url}, lambda _: say(f"Open {url}\nEach label is saved as it is given. Ctrl-C ends."))
        sys.stdout.flush()
        threading.Event().wait()
