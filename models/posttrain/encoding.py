"""Dialogs and rankings as trees of tokens. What cannot be trained on whole is dropped and counted, never cut."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from ...core.chat import ChatFormat, Message
from ...core.dialogs import RANKS, STRENGTHS, Row
from ...core.documents import Counts, tally
from ...core.errors import UserError
from ..prefix import Tree, grow_tree


class Examples(NamedTuple):
    trees: list[Tree]
    counts: Counts

    def require(self, stage: str) -> None:
        if not self.trees:
            reasons = ", ".join(f"{count} {reason}" for reason, count in self.counts["dropped"].items())
            raise UserError(
                f"{stage} has nothing to train on. Of {self.counts['read']} rows, it dropped: {reasons or 0}."
            )


def answers_tree(format: ChatFormat, row: Row, answers: Sequence[list[Message]]) -> Tree:
    prompt = row["prompt"]
    return grow_tree([format.dialog(prompt + answer, row.get("tools"), len(prompt)) for answer in answers])


def encode_dialogs(format: ChatFormat, rows: Sequence[Row], max_length: int) -> Examples:
    """Every reply in `messages` is trained. Of a prompt and its completion, only the completion is."""
    trees = [
        grow_tree([format.dialog(row["messages"], row.get("tools"))])
        if "messages" in row
        else answers_tree(format, row, [row["completion"]])
        for row in rows
    ]
    return usable(trees, max_length, {})


def encode_rankings(format: ChatFormat, rows: Sequence[Row], max_length: int, min_strength: str) -> Examples:
    """Responses stand best first."""
    strong = [r for r in rows if STRENGTHS.index(r.get("strength", STRENGTHS[0])) <= STRENGTHS.index(min_strength)]
    trees = [answers_tree(format, row, [row[rank] for rank in RANKS if rank in row]) for row in strong]
    trees = [Tree(prompt, [r for n, r in enumerate(ranked) if r not in ranked[:n]]) for prompt, ranked in trees]
    distinct = [tree for tree in trees if len(tree.responses) > 1]
    return usable(distinct, max_length, {"too_close": len(rows) - len(strong), "identical": len(trees) - len(distinct)})


def usable(trees: list[Tree], max_length: int, dropped: dict[str, int]) -> Examples:
    def fault(tree: Tree) -> str | None:
        if not all(any(response.trained) for response in tree.responses):
            return "empty"
        return "too_long" if tree.depth > max_length else None

    faults = list(map(fault, trees))
    kept = [tree for tree, reason in zip(trees, faults, strict=True) if not reason]
    return Examples(kept, tally(len(kept), dropped | Counter(filter(None, faults))))
