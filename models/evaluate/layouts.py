"""The layouts of benchmarks' files: which kind of task a row is, and the row in that kind's one form."""

import re
from collections.abc import Callable
from functools import partial
from itertools import takewhile
from string import ascii_lowercase
from typing import Any

from ...core.dialogs import CONVERSATIONS, QUESTIONS, asks_nothing, columns, first_of, read_context
from ...core.dialogs import read_prompt as read_any_prompt
from ...core.imports import PLAIN, Layout
from ...core.messages import BadLayout, Row, from_json
from ...core.records.cells import snake_case
from ..verify import code
from ..verify.finding import VERIFIERS, verifier_for

CHOICES = ("choices", "endings", "options")
GOLDS = ("gold", "label", "answerkey", "answer_key", "correct_answer", "answer")
OPTION = re.compile(r"(?:option|choice)_?([a-z]|[1-9])")
CUE = "\nAnswer:"


def lowered(row: Row) -> Row:
    row = {snake_case(name): value for name, value in row.items() if value is not None}
    return {"question": row.pop("problem"), **row} if "problem" in row and not first_of(row, QUESTIONS) else row


def option_columns(row: Row) -> dict[str, str]:
    """Those called `A`, `Option A` or `choice1`, in order, each by the letter or number that names it."""
    if "sol1" in row:
        return {"a": "sol1", "b": "sol2"}
    named = {match[1]: name for name in sorted(row) if (match := OPTION.fullmatch(name))}
    return {letter: letter for letter in takewhile(row.__contains__, ascii_lowercase)} or named


def kind_of(row: Row) -> str | None:
    row = lowered(row)
    if row.keys() & {*CHOICES, "sol1"} or (len(option_columns(row)) > 1 and row.keys() & set(GOLDS)):
        return "choice"
    if "continuation" in row:
        return "cloze"
    if row.keys() & {*QUESTIONS, *CONVERSATIONS, "chosen", "test_list"}:
        return verifier_for(row) or "prompts"
    return "perplexity" if "text" in row else None


def text_of(row: Row, *names: str) -> str:
    if not isinstance(text := first_of(row, names), str | int | float) or not str(text).strip():
        name = next((name for name in names if name in row), names[0])
        raise BadLayout(f'"{name}" should hold text. {columns(row)}')
    return str(text).replace("\r\n", "\n")


def without_markup(text: str) -> str:
    """HellaSwag's texts from WikiHow, cleaned as lm-evaluation-harness cleans them."""
    return re.sub(r"\[.*?\]", "", text.strip().replace(" [title]", ". ")).replace("  ", " ")


def read_question(row: Row) -> str:
    if "ctx" in row:
        start = f"{row['ctx_a']} {str(row.get('ctx_b', '')).capitalize()}" if "ctx_a" in row else text_of(row, "ctx")
        return without_markup(f"{row['activity_label']}: {start}" if "activity_label" in row else start)
    text = text_of(row, "query", "question", "goal", "prompt", "context").strip()
    if text.endswith(CUE.strip()):
        return text
    if text.startswith("Question:"):
        return text + CUE
    # Anything else is a beginning that the choices complete.
    return f"Question: {text}{CUE}" if row.keys() & {"question", "goal"} or text.endswith("?") else text


def read_options(row: Row) -> tuple[list[str], list[str]]:
    """The choices, and the names by which the right one may be given."""
    given, names = from_json(first_of(row, CHOICES), "choices"), list(ascii_lowercase)
    if isinstance(given, dict):
        given, names = (
            (given["text"], given.get("label") or names) if "text" in given else ([*given.values()], [*given])
        )
    elif given is None:
        own = option_columns(row)
        given, names = [row.get(column, "") for column in own.values()], list(own)
        # Some questions have fewer choices than the table has columns.
        while given and not str(given[-1]).strip():
            given.pop()
    if not (isinstance(given, list) and len(given) > 1 and all(isinstance(c, str | int | float) for c in given)):
        raise BadLayout(f'"choices" should be a list of two texts or more. {columns(row)}')
    choices = [without_markup(str(choice)) if "ctx" in row else str(choice).strip() for choice in given]
    if not all(choices):
        raise BadLayout("one of the choices is empty.")
    return choices, [str(name).lower() for name in names[: len(choices)]]


def read_gold(row: Row, choices: list[str], names: list[str]) -> int:
    column = next((name for name in GOLDS if name in row), GOLDS[0])
    gold, readings = str(row.get(column, "")).strip(), set[int]()
    name = gold.lower().removesuffix(".0")
    if gold not in choices:
        name = name.removeprefix("(").rstrip(").")
    if name in names:
        readings.add(names.index(name))
    # Choices that are numbered from 1 have no places from 0 as well.
    elif re.fullmatch(r"\d{1,9}", name) and int(name) < len(choices) and names[0] != "1":
        readings.add(int(name))
    elif name in list(ascii_lowercase[: len(choices)]):
        readings.add(ascii_lowercase.index(name))
    # A number is always a place, or a file of sums would be misread wherever an answer happens to be small.
    if (
        gold in choices
        and isinstance(row[column], str)
        and (column.endswith("answer") or not (readings or gold.isdigit()))
    ):
        readings.add(choices.index(gold))
    if len(readings) > 1:
        raise BadLayout(f'"answer" is {gold!r}, which is both a choice and the place of another. Give it as "gold".')
    if not readings:
        places = f"from 1 to {len(choices)}" if names[0] == "1" else f"from 0 to {len(choices) - 1}"
        raise BadLayout(f'"{column}" is {gold!r}, but should be the right choice\'s place {places}, letter or text.')
    return readings.pop()


def read_choice(row: Row) -> Row:
    choices, names = read_options(row)
    return {"context": read_question(row), "choices": choices, "gold": read_gold(row, choices, names)}


def read_cloze(row: Row) -> Row:
    if "text" in row and "continuation" not in row:
        row = dict(zip(("context", "continuation"), text_of(row, "text").rsplit(" ", 1), strict=False))
    return {"context": text_of(row, "context"), "continuation": text_of(row, "continuation").strip()}


def read_text(row: Row) -> Row:
    """An empty one is counted later, since data sets of lines are full of them."""
    return {"text": "" if not str(row.get("text", "?")).strip() else text_of(row, "text")}


def read_verified(kind: str, row: Row) -> Row:
    if kind == "code" and not row.keys() & set(CONVERSATIONS) and not isinstance(row.get("prompt"), list):
        row = row | {"starter": code.read(row).starter, "prompt": code.question(row)}
    prompt: dict[str, Any] = read_any_prompt(row)
    if asks_nothing(prompt):
        raise BadLayout("the prompt is empty.")
    if kind == "tools" and "calls" not in row:
        # A whole dialog is asked up to its first call. One that has replies and no call expects none.
        messages = read_context(row)
        if turn := next((turn for turn, message in enumerate(messages) if "tool_calls" in message), None):
            prompt |= {"prompt": messages[:turn], "calls": messages[turn]["tool_calls"]}
        elif messages[-1]["role"] == "assistant":
            prompt["calls"] = []
    VERIFIERS[kind].read(prompt)
    return prompt


READERS: dict[str, Callable[[Row], Row]] = {
    "choice": read_choice,
    "cloze": read_cloze,
    "perplexity": read_text,
    "prompts": read_any_prompt,
    **{kind: partial(read_verified, kind) for kind in VERIFIERS},
}


def read_example(kind: str, row: Row) -> Row:
    return READERS[kind](lowered(row))


def read_checkable(row: Row) -> Row:
    if not (kind := verifier_for(lowered(row))):
        raise BadLayout(f"no verifier suits this row. {columns(row)}")
    return read_example(kind, row)


def layout_for(rule: str | None) -> Layout:
    """Prompts for one of herder's verifiers are checked as they are read, so that a fault names its line."""
    if rule in VERIFIERS:
        return Layout(rule, partial(read_example, rule))
    return Layout(rule, read_checkable) if rule == "auto" else PLAIN
