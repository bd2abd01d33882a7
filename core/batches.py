"""What a round trains on: its share of the rows, several sources as one, and a weighted mix of dialogs."""

import random
from collections import Counter
from collections.abc import Mapping, Sequence

from .artifacts import Artifact, Draft, Outcome, Step, digest
from .dialogs import RANKS, Row, question
from .documents import add_counts, tally
from .errors import UserError
from .jsonl import read_jsonl, write_jsonl
from .workspace import Workspace

MAX_REPEATS = 4


def rows_of(artifacts: Sequence[Artifact], name: str) -> list[Row]:
    return read_jsonl(*(artifact.path / f"{name}.jsonl" for artifact in artifacts))


def deal[Item](items: Sequence[Item], count: int, number: int, seed: str) -> list[Item]:
    """Round `number`'s share. Rounds take turns through one shuffled order, and start over when it runs out."""
    order = random.Random(seed).sample(items, len(items))
    count = min(count, len(order))
    return [order[((number - 1) * count + offset) % len(order)] for offset in range(count)]


def deal_preferences(
    workspace: Workspace, files: Artifact, count: int | None, batches: int, number: int, seed: int
) -> Artifact:
    """`count` pairs, or else one of so many `batches`."""

    def work(draft: Draft) -> Outcome:
        rows = rows_of([files], "preferences")
        batch = deal(rows, count or max(1, len(rows) // batches), number, f"preferences {seed}")
        write_jsonl(draft.path / "preferences.jsonl", batch)
        write_jsonl(draft.path / "validation.jsonl", rows_of([files], "validation"))
        return {"counts": tally(len(batch), {}), "metrics": {"labelled_by": "files"}}

    config = {"per_round": count, "batches": batches, "round": number, "seed": seed}
    return workspace.build("preferences", Step("preferences", 1, config, {"files": files.key}), work)


def join_preferences(workspace: Workspace, parts: Sequence[Artifact]) -> Artifact:
    def work(draft: Draft) -> Outcome:
        for name in ("preferences", "validation"):
            write_jsonl(draft.path / f"{name}.jsonl", rows_of(parts, name))
        pairs = {part.metrics["labelled_by"]: part.counts["kept"] for part in parts}
        return {"counts": add_counts(part.counts for part in parts), "metrics": {"pairs": pairs}}

    step = Step("preferences", 1, inputs={"parts": [part.key for part in parts]})
    return parts[0] if len(parts) == 1 else workspace.build("all preferences", step, work)


def best_answers(rankings: Sequence[Row]) -> list[Row]:
    """For each prompt, a dialog with the answer that is furthest ahead in wins over losses."""
    dialogs: dict[str, dict[str, Row]] = {}
    lead = Counter[str]()
    for row in rankings:
        ranked = [question(row) | {"completion": row[rank]} for rank in RANKS if rank in row]
        known = dialogs.setdefault(digest(question(row)), {})
        for place, dialog in enumerate(ranked):
            known[name := digest(dialog)] = dialog
            lead[name] += len(ranked) - 1 - 2 * place
    return [own[max(own, key=lead.__getitem__)] for own in dialogs.values()]


def derive_dialogs(workspace: Workspace, preferences: Artifact) -> Artifact:
    def work(draft: Draft) -> Outcome:
        rankings = rows_of([preferences], "preferences")
        write_jsonl(draft.path / "dialogs.jsonl", dialogs := best_answers(rankings))
        write_jsonl(draft.path / "validation.jsonl", best_answers(rows_of([preferences], "validation")))
        return {"counts": tally(len(dialogs), {"same_prompt": len(rankings) - len(dialogs)})}

    return workspace.build("seed dialogs", Step("seed-dialogs", 1, inputs={"preferences": preferences.key}), work)


def apportion(sizes: Mapping[str, int], weights: Mapping[str, float]) -> dict[str, int]:
    """As many dialogs as there are, in the wanted shares. Fewer, if a source would be repeated too often."""
    present = {name: weights[name] for name, size in sizes.items() if size and weights.get(name)}
    if not present:
        raise UserError("posttrain.mix gives no weight to any source that has dialogs in this round.")
    shares = {name: weight / sum(present.values()) for name, weight in present.items()}
    total = min(sum(sizes[name] for name in shares), *(MAX_REPEATS * sizes[name] / shares[name] for name in shares))
    return {name: max(1, round(total * shares[name])) if name in shares else 0 for name in sizes}


def mix_dialogs(
    workspace: Workspace, parts: Mapping[str, Sequence[Artifact]], weights: Mapping[str, float], seed: int
) -> Artifact:
    """It is validated on the seed dialogs' held-out rows."""

    def work(draft: Draft) -> Outcome:
        rows = {name: rows_of(artifacts, "dialogs") for name, artifacts in parts.items()}
        sizes = {name: len(own) for name, own in rows.items()}
        wanted, mixed = apportion(sizes, weights), []
        for name, own in rows.items():
            order = random.Random(f"mix {name} {seed}").sample(own, len(own))
            mixed += [order[place % len(order)] for place in range(wanted[name])]
        write_jsonl(draft.path / "dialogs.jsonl", mixed)
        write_jsonl(draft.path / "validation.jsonl", rows_of(parts["seed"], "validation"))
        used = sum(min(size, wanted[name]) for name, size in sizes.items())
        return {"counts": tally(used, {"downsampled": sum(sizes.values()) - used}), "metrics": {"dialogs": wanted}}

    keys = {name: [artifact.key for artifact in artifacts] for name, artifacts in parts.items()}
    return workspace.build("SFT mix", Step("dialog-mix", 1, {"weights": dict(weights), "seed": seed}, keys), work)
