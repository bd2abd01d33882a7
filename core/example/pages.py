"""The main content of the example's pages, from what every Python installation has and from templates."""

import json
import math
import random
import re
import sysconfig
from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import NamedTuple

from .task import ENDINGS, KINDS, NUMBERS, OPENINGS, VERBS, some_of

MODULES = """abc bisect calendar cmd code codeop colorsys contextlib copy csv fileinput fnmatch fractions ftplib
    genericpath getopt gettext glob graphlib gzip heapq hmac linecache netrc numbers operator pprint queue random
    reprlib sched selectors shelve shlex stat statistics tempfile textwrap timeit tokenize wave weakref"""


class Page(NamedTuple):
    url: str
    title: str
    body: str


def paragraphs(texts: list[str]) -> str:
    return "\n".join(f"<p>{escape(text)}</p>" for text in texts)


def manual() -> Iterator[Page]:
    """The language reference that `help()` shows. Its topics overlap, so some are near-duplicates."""
    from pydoc_data.topics import topics

    for name, text in sorted(topics.items()):
        blocks = [block for block in text.split("\n\n") if block.strip()]
        body = "\n".join(
            f"<pre><code>{escape(block)}</code></pre>"
            if block.startswith(("   ", "+-"))
            else paragraphs([" ".join(re.sub(r"^[*=~-]{4,}$", "", block, flags=re.MULTILINE).split())])
            for block in blocks[1:]
        )
        yield Page(f"https://manual.example/{name}", blocks[0].splitlines()[0], body)


def library() -> Iterator[Page]:
    for name in MODULES.split():
        path = Path(sysconfig.get_path("stdlib")) / f"{name}.py"
        if path.is_file():
            body = f"<pre><code>{escape(path.read_text('utf-8'))}</code></pre>"
            yield Page(f"https://source.example/{name}.py", f"Source of {name}.py", body)


def exercises(chance: random.Random) -> Iterator[Page]:
    def exercise() -> str:
        a, b, x = chance.randint(2, 12), chance.randint(2, 60), chance.randint(2, 30)
        divisor = math.gcd(a * x, b)
        return chance.choice([
            rf"To solve \({a}x + {b} = {a * x + b}\), take {b} from both sides and divide by {a}. So \(x = {x}\).",
            rf"A rectangle has sides \({a}\) and \({x}\). Its area is their product, \({a} \times {x} = {a * x}\).",
            rf"The derivative of \(f(x) = {b}x^{{{a}}}\) is \(f'(x) = {a * b}x^{{{a - 1}}}\), by the power rule.",
            rf"In its lowest terms, \(\frac{{{a * x}}}{{{b}}}\) is \(\frac{{{a * x // divisor}}}{{{b // divisor}}}\).",
            rf"Adding the numbers from 1 to {b} gives \(\sum_{{k=1}}^{{{b}}} k = {b * (b + 1) // 2}\).",
        ])  # fmt: skip

    for number in range(1, 81):
        body = paragraphs([exercise() for _ in range(20)])
        yield Page(f"https://maths.example/sheet-{number}", f"Worked exercises, sheet {number}", body)


def almanac(chance: random.Random) -> Iterator[Page]:
    """Everyday words, so that the tokenizer and the model have met those of the task."""

    def sentence() -> str:
        kind = chance.choice(list(KINDS))
        run = some_of(kind, chance.randint(3, 6), chance)
        one, other = run[:2]
        number, verb = chance.choice(list(NUMBERS)), chance.choice(VERBS)
        question = f"{chance.choice(OPENINGS)}{verb} the page about {one}{chance.choice(ENDINGS)}."
        return chance.choice([
            f"The {kind} include {', '.join(run[:-1])} and {run[-1]}.",
            f"Well known {kind} are {', '.join(run[:-1])} and {run[-1]}.",
            f"Both {one} and {other} are {kind}.",
            f"Chapter {number} is on {kind} such as {one}.",
            f"Like other {kind}, {one} is often compared with {other}.",
            question[0].upper() + question[1:],
        ])  # fmt: skip

    for number in range(1, 121):
        body = paragraphs([" ".join(sentence() for _ in range(6)) for _ in range(8)])
        yield Page(f"https://almanac.example/day-{number}", f"Almanac, day {number}", body)


def abroad(chance: random.Random) -> Iterator[Page]:
    for language, sentences in json.loads(Path(__file__).with_name("sentences.json").read_bytes()).items():
        for number in range(1, 13):
            title, *chosen = chance.sample(sentences, 7)
            body = paragraphs([" ".join(chosen[:3]), " ".join(chosen[3:])])
            yield Page(f"https://{language}.example/{number}", title, body)


def spam(chance: random.Random) -> Iterator[Page]:
    for number in range(6):
        pitch = f"Buy cheap watches today and win prize number {number} from the best shop for cheap watches online."
        repeated = paragraphs([f"{pitch} Offer {offer} ends soon." for offer in range(30)])
        yield Page(f"https://deals.example/{number}", "Best deals", repeated)
        draws = [f"Draw {' '.join(str(chance.randrange(10**4)) for _ in range(24))}." for _ in range(12)]
        yield Page(f"https://lottery.example/{number}", "Winning numbers", paragraphs(draws))
        stub = f"Page {number} of this site is being rebuilt, and will be back with more to read in a few days."
        yield Page(f"https://parked.example/{number}", "Coming soon", paragraphs([stub]))
