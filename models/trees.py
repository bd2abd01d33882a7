"""A prompt and its responses, as tokens. They are kept as arrays, in a tenth of the memory of Python's lists."""

from array import array
from collections.abc import Sequence
from typing import NamedTuple

from ..core.chat_tokens import Encoded, common_length


class Response(NamedTuple):
    ids: Sequence[int]
    trained: Sequence[int]
    """1 for each token that is."""


class Tree(NamedTuple):
    prompt: Sequence[int]
    responses: list[Response]

    @property
    def size(self) -> int:
        return len(self.prompt) + sum(len(response.ids) for response in self.responses)

    @property
    def depth(self) -> int:
        return len(self.prompt) + max(len(response.ids) for response in self.responses)

    def as_lists(self) -> tuple[list[int], list[Encoded]]:
        return list(self.prompt), [Encoded(list(ids), list(map(bool, trained))) for ids, trained in self.responses]


def grow_tree(dialogs: Sequence[Encoded]) -> Tree:
    """Share what the dialogs have in common before their first trained token."""
    untrained = min(own.trained.index(True) if True in own.trained else len(own.ids) - 1 for own in dialogs)
    shared = common_length(*(own.ids[:untrained] for own in dialogs))
    responses = [Response(array("i", ids[shared:]), array("b", bytes(trained[shared:]))) for ids, trained in dialogs]
    return Tree(array("i", dialogs[0].ids[:shared]), responses)


def split_tree(tree: Tree, tokens: int) -> list[Tree]:
    """Many long responses would outgrow a pass of so many tokens, so the prompt stands in several trees."""
    pieces, room = list[Tree](), 0
    for response in tree.responses:
        if not pieces or len(response.ids) > room:
            pieces.append(Tree(tree.prompt, []))
            room = max(tokens, 4 * len(tree.prompt))
        pieces[-1].responses.append(response)
        room -= len(response.ids)
    return pieces
