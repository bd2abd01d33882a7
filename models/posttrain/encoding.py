"""Dialogs and rankings as trees of tokens. What cannot be trained on whole is dropped and counted, never cut."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from ...core.chat import ChatFormat, Encoded, Message
from ...core.dialogs import RANKS, Row, is_strong
from ...core.documents import Counts, tally
from ...core.errors import UserError
from ..prefix import Tree, grow_tree

Answers = Sequence[list[Message]]


class Examples(NamedTuple):
    trees: list[Tree]
    counts: Counts

    def require(self, otherwise: str) -> None:
        if not self.trees:
            reasons = ", ".join(f"{count} {reason}" for reason, count in self.counts["dropped"].items())
            raise UserError(f"{otherwise}. Of {self.counts['read']} rows, it dropped: {reasons or 0}.")


def answers_tree(format: ChatFormat, row: Row, answers: Answers) -> Tree:
    prompt = row["prompt"]
    return grow_tree([format.dialog(prompt + answer, row.get("tools"), len(prompt)) for answer in answers])


def scored_tree(format: ChatFormat, row: Row, answers: Answers) -> Tree:
    """A reward model reads each dialog to the template's very end, as a stock classifier does."""
    dialogs = [format.whole(row["prompt"] + answer, row.get("tools")) for answer in answers]
    return grow_tree([Encoded(ids, [False] * (len(ids) - 1) + [True]) for ids in dialogs])


def encode_dialogs(format: ChatFormat, rows: Sequence[Row], max_length: int, config: Any = None) -> Examples:
    """Every reply in `messages` is trained. Of a prompt and its completion, only the completion is."""
    trees = [
        grow_tree(format.dialogs(row["messages"], row.get("tools")))
        if "messages" in row
        else grow_tree(format.dialogs(row["prompt"] + row["completion"], row.get("tools"), len(row["prompt"])))
        for row in rows
    ]
    return usable(trees, max_length, {})


def encode_rankings(
    format: ChatFormat,
    rows: Sequence[Row],
    max_length: int,
    config: Any = None,
    grow: Callable[[ChatFormat, Row, Answers], Tree] = answers_tree,
) -> Examples:
    """Responses stand best first. With no `config`, pairs of any strength are kept."""
    decided = [row for row in rows if not row.get("tied")]
    strong = [row for row in decided if not config or is_strong(row, config.min_strength)]
    trees = [grow(format, row, [row[rank] for rank in RANKS if rank in row]) for row in strong]
    trees = [Tree(prompt, [r for n, r in enumerate(ranked) if r not in ranked[:n]]) for prompt, ranked in trees]
    distinct = [tree for tree in trees if len(tree.responses) > 1]
    dropped = {"tied": len(rows) - len(decided), "too_close": len(decided) - len(strong)}
    return usable(distinct, max_length, dropped | {"identical": len(trees) - len(distinct)})


encode_scored_rankings = partial(encode_rankings, grow=scored_tree)


def usable(trees: list[Tree], max_length: int, dropped: dict[str, int]) -> Examples:
    def fault(tree: Tree) -> str | None:
        if not all(any(response.trained) for response in tree.responses):
            return "empty"
        return "too_long" if tree.depth > max_length else None

    faults = list(map(fault, trees))
    kept = [tree for tree, reason in zip(trees, faults, strict=True) if not reason]
    return Examples(kept, tally(len(kept), dropped | Counter(filter(None, faults))))
