"""Stages that check a user's dialogs, prompts and preferences, and keep held-out prompts out of them."""

import random
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain, islice
from typing import TypeVar

from .artifacts import Artifact, Draft, Outcome, Step, digest
from .dialogs import RANKS, BadLayout, Row, prompt_identity, read_dialog, read_preference, read_prompt
from .documents import tally
from .errors import UserError
from .inputs import Inputs, find_inputs
from .jsonl import read_jsonl, write_jsonl
from .records import read_records
from .workspace import Workspace

Item = TypeVar("Item")
BATCHES = 6


def read_all(inputs: Inputs, read: Callable[[Row], Row], limit: int | None = None) -> list[Row]:
    rows, files = [], inputs.files()
    for place, record in islice(chain.from_iterable(map(read_records, files)), limit):
        try:
            rows.append(read(record))
        except BadLayout as error:
            raise UserError(f"{place}: {error}") from None
    if not rows:
        raise UserError(f"There are no rows in {', '.join(file.name for file in files)}.")
    return rows


def held_out(prompts: Artifact | None, *sides: str) -> set[str]:
    rows = read_jsonl(*(prompts.path / f"{side}.jsonl" for side in sides)) if prompts else []
    return set(map(prompt_identity, rows))


def import_prompts(
    workspace: Workspace, patterns: Sequence[str], hold_out: int = 0, limit: int | None = None
) -> Artifact:
    """Write `train.jsonl`, and up to `hold_out` prompts each to `validation.jsonl` and `test.jsonl`."""
    inputs = find_inputs(workspace, patterns)

    def work(draft: Draft) -> Outcome:
        rows = read_all(inputs, read_prompt, limit)
        distinct = list({digest(row): row for row in rows}.values())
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
        counts = tally(len(distinct), {"duplicate": len(rows) - len(distinct)})
        return {"counts": counts, "metrics": {side: len(chosen) for side, chosen in sides.items()}}

    return workspace.build(
        "prompts", Step("prompts", 1, {"hold_out": hold_out, "limit": limit}, {"files": inputs.key}), work
    )


def import_rows(
    name: str,
    read: Callable[[Row], Row],
    workspace: Workspace,
    patterns: Sequence[str],
    validation: Sequence[str] = (),
    prompts: Artifact | None = None,
    limit: int | None = None,
) -> Artifact:
    """Write `<name>.jsonl` and `validation.jsonl`, which share no prompt. The first has no held-out one."""
    inputs, checks = find_inputs(workspace, patterns), find_inputs(workspace, validation)

    def identical(row: Row) -> bool:
        return "chosen" in row and all(row.get(rank, row["chosen"]) == row["chosen"] for rank in RANKS)

    def work(draft: Draft) -> Outcome:
        rows, wanted = read_all(inputs, read, limit), held_out(prompts, "validation")
        checking = read_all(checks, read, limit) if validation else [r for r in rows if prompt_identity(r) in wanted]
        barred = wanted | held_out(prompts, "test") | set(map(prompt_identity, checking))
        reasons = ["held_out" if prompt_identity(r) in barred else "identical" if identical(r) else None for r in rows]
        counts = tally(reasons.count(None), Counter(filter(None, reasons)))
        if not counts["kept"]:
            raise UserError(f"All {len(rows)} {name} are held out for evaluation or identical: {counts['dropped']}.")
        write_jsonl(draft.path / f"{name}.jsonl", (row for row, why in zip(rows, reasons, strict=True) if not why))
        write_jsonl(draft.path / "validation.jsonl", checking)
        return {"counts": counts}

    keys = {"files": inputs.key, "validation": checks.key, "prompts": prompts and prompts.key}
    return workspace.build(name, Step(f"imported-{name}", 1, {"limit": limit}, keys), work)


import_dialogs = partial(import_rows, "dialogs", read_dialog)
import_preferences = partial(import_rows, "preferences", read_preference)


def deal(items: Sequence[Item], count: int, number: int, seed: str) -> list[Item]:
    """Round `number`'s share. Rounds take turns through one shuffled order, and start over when it runs out."""
    order = random.Random(seed).sample(items, len(items))
    count = min(count, len(order))
    return [order[((number - 1) * count + offset) % len(order)] for offset in range(count)]


def deal_preferences(workspace: Workspace, files: Artifact, per_round: int | None, number: int, seed: int) -> Artifact:
    def work(draft: Draft) -> Outcome:
        rows = read_jsonl(files.path / "preferences.jsonl")
        # Not the number of rounds: adding a round must leave the earlier ones as they were.
        batch = deal(rows, per_round or max(1, len(rows) // BATCHES), number, f"preferences {seed}")
        write_jsonl(draft.path / "preferences.jsonl", batch)
        write_jsonl(draft.path / "validation.jsonl", read_jsonl(files.path / "validation.jsonl"))
        return {"counts": tally(len(batch), {}), "metrics": {"labelled_by": "files"}}

    config = {"per_round": per_round, "round": number, "seed": seed}
    return workspace.build("preferences", Step("preferences", 1, config, {"files": files.key}), work)
