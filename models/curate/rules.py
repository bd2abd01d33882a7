"""Rules against what models overuse, and against dialogs that ask a benchmark's prompts."""

import re
from collections.abc import Callable, Container, Sized

import emoji

from ...core.dialogs import QUESTIONS, Row, messages_of, plain_words, tidy
from ...core.recipe.dialogs import Curation
from ...core.records.rows import texts_in

TELLING_LENGTH = 16
CODE = re.compile(r"```.*?(?:```|\Z)|`[^`\n]*`", re.DOTALL)
# A keycap begins with its ASCII character.
NOT_ASCII = re.compile(r"(?:[0-9#*]?[^\x00-\x7f])+")
# Not a factorial, `!=` or a Rust macro.
EXCLAMATION = re.compile(r"(?<=[^\W\d_]{2})[ \u00a0]?!+(?=[\s\"'”’*_)]|\Z)|！+")
APOLOGY = re.compile(
    r"\b(?:I(?:['’]m| am) (?:\w+ )?sorry|I (?:\w+ )?apologi[sz]e|my (?:\w+ )?apologies)\b", re.IGNORECASE
)


def prompts_in(row: Row) -> set[str]:
    """Benchmarks name their columns in many ways, so any text counts that is too long to match by chance."""
    named = texts_in([tidy(row).get(name) for name in QUESTIONS])
    return set(map(plain_words, [*named, *(text for text in texts_in(row) if len(text) >= TELLING_LENGTH)]))


def find_emoji(text: str) -> list[Sized]:
    """The library reads a character at a time in Python, so it is shown only the runs that could hold any."""
    return [found for run in NOT_ASCII.findall(text) for found in emoji.emoji_list(run)]


def said_by(role: str, dialog: Row) -> list[str]:
    return [message["content"] for message in messages_of(dialog) if message["role"] == role]


def broken_rule(dialog: Row, config: Curation, barred: Container[str]) -> str | None:
    """`barred` holds the evaluation prompts, as `plain_words`."""
    if any(plain_words(text) in barred for text in said_by("user", dialog)):
        return "evaluation_prompt"
    rules: dict[str, tuple[int | None, Callable[[str], Sized]]] = {
        "emoji": (config.max_emoji, find_emoji),
        "exclamations": (config.max_exclamations, EXCLAMATION.findall),
        "apologies": (config.max_apologies, APOLOGY.findall),
    }
    prose = [CODE.sub(" ", text) for text in said_by("assistant", dialog)]
    for name, (most, find) in rules.items():
        if most is not None and any(len(find(text)) > most for text in prose):
            return name
    return None
