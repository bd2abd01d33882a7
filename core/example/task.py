"""The quickstart's task: name as many things of a kind as were asked for.

The seed dialogs are all correct, but none asks for a number. Only preferences can teach what the numbers mean.
"""

import random
from collections.abc import Sequence
from itertools import product
from typing import Any

KINDS = {
    "animals": ("bear", "cat", "dog", "fox", "goat", "horse", "lion", "wolf"),
    "colours": ("black", "blue", "brown", "green", "grey", "pink", "red", "white"),
    "fruits": ("apple", "cherry", "fig", "grape", "lemon", "mango", "pear", "plum"),
    "metals": ("copper", "gold", "iron", "lead", "nickel", "silver", "tin", "zinc"),
    "planets": ("Mercury", "Venus", "Earth", "Mars", "Jupiter", "Saturn", "Uranus", "Neptune"),
    "trees": ("ash", "birch", "cedar", "elm", "maple", "oak", "pine", "willow"),
}
NUMBERS = {"one": 1, "two": 2, "three": 3, "four": 4}
OPENINGS = ("", "Please ", "Now ", "Just ", "Can you ", "Will you ", "Hello, ", "Next, ")
VERBS = ("name", "list", "give me", "tell me", "write", "show me", "think of", "find", "pick", "say")
ENDINGS = ("", " for me", " now", " here", " today")


def requests(amounts: tuple[str, ...]) -> list[tuple[str, str, str]]:
    found = []
    for opening, verb, amount, kind, ending in product(OPENINGS, VERBS, amounts, KINDS, ENDINGS):
        things = f"of the {kind}" if amount in ("one", "some") else kind
        text = f"{opening}{verb} {amount} {things}{ending}{'?' if 'you' in opening else '.'}"
        found.append((text[0].upper() + text[1:], amount, kind))
    return found


def prompts() -> list[dict[str, Any]]:
    return [{"prompt": text, "kind": kind, "count": NUMBERS[word]} for text, word, kind in requests(tuple(NUMBERS))]


def some_of(kind: str, count: int, chance: random.Random) -> tuple[str, ...]:
    first = chance.randrange(len(KINDS[kind]))
    return (2 * KINDS[kind])[first : first + count]


def numbered(items: Sequence[str]) -> str:
    return "\n".join(f"{number}. {item}" for number, item in enumerate(items, 1))


def dialogs() -> list[dict[str, Any]]:
    chance, rows = random.Random(0), []
    for text, _, kind in chance.sample(requests(("some", "several", "more", "any")), 400):
        items = some_of(kind, chance.choice(list(NUMBERS.values())), chance)
        rows.append({"prompt": text, "completion": numbered(items)})
    return rows


def score(row: dict[str, Any], response: str) -> bool:
    """Whether the response is a numbered list of just so many different things of the kind."""
    items = [line.partition(". ")[2] for line in response.splitlines()]
    return response == numbered(items) and len(items) == len(set(items) & set(KINDS[row["kind"]])) == row["count"]
