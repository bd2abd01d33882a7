"""What is wrong with a recipe, in which layer and line, and what was likely meant."""

from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from .fields import Section
from .nesting import member, subsection
from .schema import Recipe
from .source import NO_BREAK, Address, Layer

MOST_SHOWN = 20
CAUSES = {
    "model_type": "should hold settings of its own, written as key: value, or be null",
    "dict_type": "should hold settings of its own, written as key: value",
    "tuple_type": "should be a list, such as [a, b]",
    "string_type": "should be one text, in quotation marks if it looks like a number",
}


def describe(error: ValidationError, layers: Sequence[Layer]) -> str:
    problems = causes(error)
    more = [f"There are {len(problems) - MOST_SHOWN:,} more mistakes."] if len(problems) > MOST_SHOWN else []
    return "\n".join([*(explain(problem, layers) for problem in problems[:MOST_SHOWN]), *more])


def causes(error: ValidationError) -> list[ErrorDetails]:
    """A list whose only item is wrong is also reported as too short, which would mislead."""
    problems = error.errors()
    return [p for p in problems if p["type"] != "too_short" or not p["input"]]


def place(address: Address, layers: Sequence[Layer]) -> str:
    """The last layer that says anything about a setting, with the line."""
    for length in range(len(address), -1, -1):
        for layer in reversed(layers):
            if line := layer.parsed.lines.get(address[:length]):
                return f"{layer.name}, line {line}"
            if holds(layer.parsed.value, address[:length]):
                return layer.name
    return "recipe"


def holds(value: Any, address: Address) -> bool:
    for part in address:
        if not (isinstance(value, dict) and part in value):
            return isinstance(value, list)
        value = value[part]
    return True


def explain(problem: ErrorDetails, layers: Sequence[Layer]) -> str:
    address = tuple(part for part in problem["loc"] if part != "[key]")
    setting = ".".join(map(str, address))
    if problem["type"] in ("extra_forbidden", "invalid_key"):
        return f'{place(address, layers)}: "{setting}" is not a setting. {advice(address)}'
    cause = problem["msg"].removeprefix("Value error, ").replace("Input should", "should")
    cause = CAUSES.get(problem["type"], cause)
    shown = "empty" if problem["input"] is None else repr(str(problem["input"])[:80])
    given = "" if isinstance(problem["input"], dict) else f" It is {shown}."
    where = place(address, layers) if address else next((x.name for x in layers[::-1] if x.parsed.lines), "recipe")
    return f"{': '.join(filter(None, [where, setting, cause]))}.{given}"


def advice(address: Address) -> str:
    typed = str(address[-1])
    if "\xa0" in typed:
        return NO_BREAK
    if "." in typed:
        return "In a file, write each part on a line of its own, indented under the one before."
    return f'Did you mean "{nearest(address)}"?'


def nearest(address: Address) -> str:
    """The likeliest setting: a similar name in the same section, or else the same name in another."""
    names = [part for part in address[:-1] if isinstance(part, str)]
    typed = str(address[-1]).lower()[:100]
    section: type[Section] = Recipe
    for name in names:
        section = subsection(section, name) or member(section, name) or section
    siblings = [*section.model_fields, *([] if names else ["extends"])]
    elsewhere = [path for path in settings(Recipe) if path == typed or path.endswith(f".{typed}")]
    if elsewhere and not get_close_matches(typed, siblings, cutoff=0.75):
        return get_close_matches(".".join([*names, typed]), elsewhere, cutoff=0)[0]
    return ".".join([*map(str, address[:-1]), get_close_matches(typed, siblings, cutoff=0)[0]])


def settings(section: type[Section]) -> Iterator[str]:
    for key in section.model_fields:
        yield key
        if inner := subsection(section, key):
            yield from (f"{key}.{path}" for path in settings(inner))
