"""Stages that check a user's dialogs, prompts and preferences, and keep held-out prompts out of them."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

from .artifacts import Artifact, Draft, Outcome, Step, digest
from .dialogs import RANKS, asks_nothing, prompt_identity, read_answers, read_dialog, read_lone_prompt, read_preference
from .documents import tally
from .errors import UserError
from .inputs import Inputs, find_inputs
from .jsonl import read_jsonl, write_jsonl
from .messages import BadLayout, Row
from .progress import announce
from .records.reading import read_rows, tables_among
from .records.rows import REST_UNREAD, BadRow
from .workspace import Workspace

NOTICES = 100


class Layout(NamedTuple):
    """A way of reading a row as a prompt. Its name enters the key."""

    name: str
    read: Callable[[Row], Row]


PLAIN = Layout("prompts", read_lone_prompt)


def read_all(
    inputs: Inputs, read: Callable[[Row], Row], limit: int | None = None, skip: bool = False
) -> tuple[list[Row], list[str]]:
    """The rows, and with `skip` what is wrong with each bad one."""
    rows, faults, files = [], [], tables_among(inputs.files())
    for name, record in islice(((file.name, row) for file in files for row in read_rows(file)), limit):
        try:
            if isinstance(record, BadRow):
                raise BadLayout(f"{record.cause}.")
            rows.append(read(record.values))
        except BadLayout as error:
            faults.append(f"{name}, {record.place}: {error}")
            # What hides an unknown number of rows cannot be counted as one.
            if not skip or (isinstance(record, BadRow) and (record.reason == "damaged" or REST_UNREAD in record.cause)):
                raise UserError(faults[-1]) from None
    if not rows:
        names = ", ".join(file.name for file in files)
        raise UserError(f"Every row is bad. {faults[0]}" if faults else f"There are no rows in {names}.")
    if faults:
        announce(f"skipped {len(faults):,} bad rows", f"The first: {faults[0]!a}")
    return rows, faults


def held_out(prompts: Artifact | None, *sides: str) -> set[str]:
    rows = read_jsonl(*(prompts.path / f"{side}.jsonl" for side in sides)) if prompts else []
    return set(map(prompt_identity, rows))


def import_prompts(
    workspace: Workspace,
    patterns: Sequence[str],
    hold_out: int = 0,
    limit: int | None = None,
    skip: bool = False,
    prompts: Artifact | None = None,
    layout: Layout = PLAIN,
) -> Artifact:
    """Write `train.jsonl`, and up to `hold_out` prompts each to `validation.jsonl` and `test.jsonl`.

    Those that other `prompts` hold out are dropped.
    """
    inputs = find_inputs(workspace, patterns)

    def work(draft: Draft) -> Outcome:
        rows, faults = read_all(inputs, layout.read, limit, skip)
        barred = held_out(prompts, "validation", "test")
        asking = [row for row in rows if not asks_nothing(row)]
        free = [row for row in asking if prompt_identity(row) not in barred]
        if not free:
            raise UserError(f"All {len(rows)} prompts are held out for evaluation, or empty.")
        distinct = list({digest(row): row for row in free}.values())
        identities = sorted(set(map(prompt_identity, distinct)), key=digest)
        count = min(hold_out, len(identities) // 5)
        if hold_out and not count:
            raise UserError(f"There are only {len(identities)} distinct prompts. Holding some out takes at least 5.")
        side_of = {identity: ("validation", "test")[n % 2] for n, identity in enumerate(identities[: 2 * count])}
        sides: dict[str, list[Row]] = {"train": [], "validation": [], "test": []}
        for row in distinct:
            sides[side_of.get(prompt_identity(row), "train")].append(row)
        for side, chosen in sides.items():
            write_jsonl(draft.path / f"{side}.jsonl", chosen)
        dropped = {"held_out": len(asking) - len(free), "duplicate": len(free) - len(distinct)}
        dropped |= {"empty": len(rows) - len(asking), "bad_row": len(faults)}
        return {
            "counts": tally(len(distinct), dropped),
            "sources": inputs.described(),
            "metrics": {side: len(chosen) for side, chosen in sides.items()},
            "notices": faults[:NOTICES],
        }

    keys = {"files": inputs.key, "prompts": prompts and prompts.key}
    settings = {"hold_out": hold_out, "limit": limit, "skip": skip, "layout": layout.name}
    return workspace.build("prompts", Step("prompts", 3, settings, keys), work)


def useless(row: Row) -> str | None:
    if asks_nothing(row):
        return "empty"
    if "chosen" in row and all(row.get(rank, row["chosen"]) == row["chosen"] for rank in RANKS):
        return "identical"
    return "tied" if row.get("tied") else None


def import_rows(
    name: str,
    read: Callable[[Row], Row],
    workspace: Workspace,
    patterns: Sequence[str],
    validation: Sequence[str] = (),
    prompts: Artifact | None = None,
    limit: int | None = None,
    skip: bool = False,
) -> Artifact:
    """Write `<name>.jsonl` and `validation.jsonl`, which share no prompt. The first has no held-out one."""
    inputs, checks = find_inputs(workspace, patterns), find_inputs(workspace, validation)

    def work(draft: Draft) -> Outcome:
        (rows, faults), wanted = read_all(inputs, read, limit, skip), held_out(prompts, "validation")
        checking, more = read_all(checks, read, limit, skip) if validation else ([], [])
        checking = checking or [row for row in rows if prompt_identity(row) in wanted]
        barred = wanted | held_out(prompts, "test") | set(map(prompt_identity, checking))
        reasons = ["held_out" if prompt_identity(row) in barred else useless(row) for row in rows]
        counts = tally(reasons.count(None), Counter([*filter(None, reasons), *["bad_row"] * len(faults)]))
        if not counts["kept"]:
            raise UserError(
                f"All {len(rows)} {name} are held out for evaluation, empty, tied or identical: {counts['dropped']}."
            )
        write_jsonl(draft.path / f"{name}.jsonl", (row for row, why in zip(rows, reasons, strict=True) if not why))
        write_jsonl(draft.path / "validation.jsonl", checking)
        return {
            "counts": counts,
            "sources": inputs.described(),
            "metrics": {"bad_validation_rows": len(more)},
            "notices": (faults + more)[:NOTICES],
        }

    keys = {"files": inputs.key, "validation": checks.key, "prompts": prompts and prompts.key}
    return workspace.build(name, Step(f"imported-{name}", 4, {"limit": limit, "skip": skip}, keys), work)


import_dialogs = partial(import_rows, "dialogs", read_dialog)
import_preferences = partial(import_rows, "preferences", read_preference)
import_answers = partial(import_rows, "answers", read_answers)
