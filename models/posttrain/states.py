"""What a frozen reward model's head reads of each answer. It is saved in parts, so that a stopped run goes on."""

import json
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import accumulate, groupby
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from ...core.artifacts import Source
from ...core.chat import ChatFormat
from ...core.chat_tokens import Encoded
from ...core.dialogs import Row
from ...core.documents import add_counts
from ...core.recipe.training import Ranking
from ...core.storage import atomically
from ..folders import start_reward_model
from ..hardware import Hardware
from ..memory import inference_tokens
from ..prefix import last_states
from ..ranks import counting, spread
from ..trees import Tree, grow_tree, split_tree
from .encoding import Examples, encode_scored_rankings
from .scoring import measure_trees

PART_TOKENS = 1 << 16


class Joined(NamedTuple):
    """Rankings, and their distinct answers by prompt: six pairs often rank only four answers."""

    rankings: Examples
    trees: list[Tree]
    answers: list[int]
    """For each response of the rankings, its number among those of the trees."""
    prompts: list[int]
    """And the number of its tree."""


def join_rankings(format: ChatFormat, rows: Sequence[Row], max_length: int, config: Ranking | None) -> Joined:
    by_prompt = defaultdict[str, list[Row]](list)
    for row in rows:
        by_prompt[json.dumps([row["prompt"], row.get("tools")], sort_keys=True)].append(row)
    groups = [encode_scored_rankings(format, own, max_length, config) for own in by_prompt.values()]
    rankings = Examples([tree for own in groups for tree in own.trees], add_counts(own.counts for own in groups))
    joined, first = Joined(rankings, [], [], []), 0
    for group in filter(None, (own.trees for own in groups)):
        numbers: dict[tuple[int, ...], int] = {}
        for dialog in ((*tree.prompt, *response.ids) for tree in group for response in tree.responses):
            joined.answers.append(first + numbers.setdefault(dialog, len(numbers)))
            joined.prompts.append(len(joined.trees))
        joined.trees.append(grow_tree([Encoded(list(ids), [False] * len(ids)) for ids in numbers]))
        first += len(numbers)
    return joined


def read_states(source: Source, depth: float, trees: Sequence[Tree], folder: Path, hardware: Hardware) -> Tensor:
    """A row for each response. Parts do not depend on the hardware, so any number of ranks can go on from them."""
    placed = zip(accumulate(tree.size for tree in trees), trees, strict=True)
    parts = {
        folder / f"{number}.safetensors": [tree for _, tree in part]
        for number, part in groupby(placed, lambda own: own[0] // PART_TOKENS)
    }
    spread(partial(read_share, source, depth, parts), source, hardware)
    return torch.cat([load_file(file)["states"] for file in parts])


def read_share(source: Source, depth: float, parts: dict[Path, list[Tree]], hardware: Hardware) -> None:
    share = [file for file in list(parts)[hardware.rank :: hardware.size] if not file.exists()]
    if not share:
        return
    torch.manual_seed(0)
    model = start_reward_model(source, depth, hardware.dtype).model.to(hardware.device)
    tokens = inference_tokens(model, hardware)
    pieces = {file: [piece for tree in parts[file] for piece in split_tree(tree, tokens)] for file in share}
    update, done = counting("prompts", sum(map(len, pieces.values()))), 0

    def advance(count: int) -> None:
        update(done + count)

    for file, trees in pieces.items():
        states = measure_trees(model, trees, hardware, last_states, advance)
        with atomically(file) as partial_file:
            save_file({"states": states}, partial_file)
        done += len(trees)
