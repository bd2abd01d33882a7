"""Needle in a haystack: a number is told once in a long text, and the model must repeat it."""

import random
from itertools import product
from typing import Any, NamedTuple

from .plain import PlainFormat

WHO = ("The farmer", "A teacher", "The old man", "My sister", "A sailor", "The baker", "Our neighbour", "A child")
DID = ("walked to", "looked at", "talked about", "painted", "came back from", "waited near", "thought of", "passed")
WHAT = ("the river", "the market", "a small house", "the hill", "an open field", "the station", "a garden", "the sea")
WHEN = ("in the morning", "after the rain", "before dark", "last winter", "on a warm day", "once again")
THINGS = ("door", "safe", "gate", "box", "ship", "tower", "vault", "cellar")
# No tokenizer makes fewer tokens of a text than one for so many characters.
CHARACTERS_PER_TOKEN = 8


class Case(NamedTuple):
    context: list[int]
    answer: list[int]
    depth: float
    """Where the needle lies, from 0 at the start to 1 just before the question."""


def needles(tokenizer: Any, length: int, count: int, seed: int = 0, haystack: str | None = None) -> list[Case]:
    """Cases of exactly `length` tokens, answer included, at even depths. There are none if that is too short."""
    format = PlainFormat(tokenizer)
    chance = random.Random(f"needle {seed} {length}")
    cases = []
    if not haystack:
        sentences = [" ".join(words) + "." for words in product(WHO, DID, WHAT, WHEN)]
        haystack = " ".join(chance.choices(sentences, k=length // 4 + 1))
    [straw] = format.encode([" " + haystack[: CHARACTERS_PER_TOKEN * length]])
    straw *= length // len(straw) + 1
    stops = {token for token in set(straw) if format.backend.decode([token]).rstrip().endswith((".", "?", "!", "。"))}
    for number in range(count):
        cue = f"The secret number of the {chance.choice(THINGS)} is"
        secret = f" {chance.randrange(10**5, 10**6)}"
        needle, question, whole = format.encode([f" {cue}{secret}.", f"\n\n{cue}", f"\n\n{cue}{secret}"])
        if (room := length - len(format.opening) - len(needle) - len(whole)) < 0:
            return []
        depth = number / (count - 1) if count > 1 else 0.5
        wanted = round(depth * room)
        # It goes between two sentences, if one ends nearby.
        place = next((n for n in range(wanted, max(0, wanted - 64), -1) if straw[n - 1] in stops), wanted)
        context = format.opening + straw[:place] + needle + straw[place:room] + question
        cases.append(Case(context, whole[len(question) :], depth))
    return cases
