"""Dialogs and rankings as trees of tokens. What cannot be trained on whole is dropped and counted, never cut."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from ...core.chat import ChatFormat
from ...core.chat_tokens import Encoded, Script
from ...core.dialogs import RANKS, Row, is_strong
from ...core.documents import Counts, tally
from ...core.errors import UserError
from ...core.recipe.training import Pairwise, Training
from ...core.tool_messages import Message
from ..trees import Tree, grow_tree

Answers = Sequence[list[Message]]
Answered = Iterable[tuple[Row, Answers]]
"""Rows with a `prompt`, each with some answers to it."""


class Examples(NamedTuple):
    trees: list[Tree]
    counts: Counts

    def require(self, otherwise: str) -> None:
        if not self.trees:
            reasons = ", ".join(f"{count} {reason}" for reason, count in self.counts["dropped"].items())
            raise UserError(f"{otherwise}. Of {self.counts['read']} rows, it dropped: {reasons or 0}.")


def answer_trees(format: ChatFormat, answered: Answered) -> Iterator[Tree]:
    def scripts(row: Row, answers: Answers) -> list[Script]:
        return [format.script(row["prompt"] + answer, row.get("tools"), len(row["prompt"])) for answer in answers]

    return map(grow_tree, format.encoder.encode(scripts(row, answers) for row, answers in answered))


def scored_trees(format: ChatFormat, answered: Answered) -> Iterator[Tree]:
    """A reward model reads each dialog to the template's very end, as a stock classifier does."""

    def scripts(row: Row, answers: Answers) -> list[Script]:
        return [format.whole_script(row["prompt"] + answer, row.get("tools")) for answer in answers]

    for dialogs in format.encoder.encode(scripts(row, answers) for row, answers in answered):
        scored = [Encoded(ids, [*trained[:-1], True]) for ids, trained in dialogs]
        yield grow_tree(scored) if scored else Tree([], [])


def encode_dialogs(
    format: ChatFormat, rows: Sequence[Row], max_length: int, config: Training | None = None
) -> Examples:
    """Every reply in `messages` is trained. Of a prompt and its completion, only the completion is."""

    def scripts(row: Row) -> list[Script]:
        if "messages" in row:
            return format.scripts(row["messages"], row.get("tools"))
        return format.scripts(row["prompt"] + row["completion"], row.get("tools"), len(row["prompt"]))

    return usable(map(grow_tree, format.encoder.encode(map(scripts, rows))), max_length, Counter())


def encode_rankings(
    format: ChatFormat,
    rows: Sequence[Row],
    max_length: int,
    config: Training | None = None,
    grow: Callable[[ChatFormat, Answered], Iterator[Tree]] = answer_trees,
) -> Examples:
    """Responses stand best first. With no `config`, pairs of any strength are kept."""
    decided = [row for row in rows if not row.get("tied")]
    strong = [row for row in decided if not isinstance(config, Pairwise) or is_strong(row, config.min_strength)]
    trees = map(without_repeats, grow(format, ((row, [row[rank] for rank in RANKS if rank in row]) for row in strong)))
    distinct = [tree for tree in trees if len(tree.responses) > 1]
    dropped = Counter(tied=len(rows) - len(decided), too_close=len(decided) - len(strong))
    dropped["identical"] = len(strong) - len(distinct)
    return usable(distinct, max_length, dropped)


encode_scored_rankings = partial(encode_rankings, grow=scored_trees)


def without_repeats(tree: Tree) -> Tree:
    return Tree(tree.prompt, [own for number, own in enumerate(tree.responses) if own not in tree.responses[:number]])


def usable(trees: Iterable[Tree], max_length: int, dropped: Counter[str]) -> Examples:
    kept = []
    for tree in trees:
        if not all(any(response.trained) for response in tree.responses):
            dropped["empty"] += 1
        elif tree.depth > max_length:
            dropped["too_long"] += 1
        else:
            kept.append(tree)
    return Examples(kept, tally(len(kept), dropped))
