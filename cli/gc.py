"""`herder gc`."""

import sys
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rich.filesize import decimal

from ..core.errors import UserError
from ..core.publish import PRIVATE, origin_of
from ..core.storage import local_side, place
from ..flows.garbage.sweeping import collect, survey
from .options import report
from .parser import WORKSPACE
from .terminal import nearby, say, table

LISTED = 12


def find_workspace(name: str) -> Path:
    folder = place(name)
    root = origin_of(folder) if (folder / PRIVATE).is_dir() else folder
    if not any((own / "artifacts").is_dir() for own in (root, local_side(root))):
        raise UserError(f"There is no workspace at {root}. Name one, or a command's output, with --workspace.")
    return root


def rows(garbage: list[dict[str, Any]]) -> Iterator[tuple[str, str, str]]:
    stages = defaultdict[str, list[dict[str, Any]]](list)
    for artifact in sorted(garbage, key=lambda own: (own["stage"], own["made"] or "")):
        stages[artifact["stage"]].append(artifact)
    for stage, found in stages.items():
        for group in [found] if len(found) > LISTED else [[artifact] for artifact in found]:
            name = f"{stage}/{group[0]['key']}" if len(group) == 1 else f"{stage}: {len(group):,} artifacts"
            days = dict.fromkeys((own["made"] or "unfinished")[:10] for own in (group[0], group[-1]))
            yield name, " to ".join(days), decimal(sum(own["bytes"] for own in group))


def show(found: dict[str, Any]) -> None:
    if found["garbage"]:
        table(f"Superseded in {nearby(found['workspace'])}", ["artifact", "made", ">frees"], rows(found["garbage"]))
        say(
            f"\nDeleting these {len(found['garbage']):,} frees {decimal(found['bytes'])}, and leaves {found['kept']:,}."
        )
    else:
        say(f"None of the {found['kept']:,} artifacts in {nearby(found['workspace'])} can go.")
    for notice in found["notices"]:
        say(notice)


def agrees() -> bool:
    print("Delete them? [y/N] ", end="", flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def conclude(result: dict[str, Any]) -> None:
    if result["garbage"] and result["deleted"]:
        say(f"Deleted {len(result['garbage']):,} artifacts, and freed {decimal(result['bytes'])}.")
    elif result["garbage"]:
        say("Nothing was deleted. --yes deletes without asking.")


def gc_command(options: Namespace) -> None:
    result = survey(root := find_workspace(options.workspace or WORKSPACE))
    if not options.json:
        show(result)
    can_ask = result["garbage"] and not options.json and sys.stdin.isatty()
    if options.yes or (can_ask and agrees()):
        result = collect(root, result)
    report(options, result, conclude)
