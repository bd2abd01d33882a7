"""The layouts in which people keep dialogs, prompts and preferences, read into TRL's conversational ones."""

import math
from typing import Any, get_args

from .messages import BadLayout, Row, from_json, read_messages, read_tools, storable
from .recipe.training import Strength
from .records.cells import snake_case
from .tool_messages import Message

STRENGTHS: tuple[str, ...] = get_args(Strength)
RANKS = ("edited", "chosen", "rejected")
CONVERSATIONS = ("messages", "conversations", "conversation")
QUESTIONS = ("prompt", "instruction", "question")
ANSWERS = ("completion", "output", "response", "answer")
SAMPLES = ("samples", "responses", "completions")
TIES = ("tie", "tied", "equal", "same")
GRADES = (("score_chosen", "score_rejected"), ("chosen_score", "rejected_score"), ("chosen_rating", "rejected_rating"))
SYNONYMS = {
    "system_prompt": "system",
    "system_message": "system",
    "functions": "tools",
    "chosen_response": "chosen",
    "preferred_output": "chosen",
    "rejected_response": "rejected",
    "non_preferred_output": "rejected",
}
KNOWN = {*RANKS, *CONVERSATIONS, *QUESTIONS, *ANSWERS, *SAMPLES, *(name for pair in GRADES for name in pair)}
KNOWN |= {"input", "context", "system", "history", "tools", "strength", *SYNONYMS}


def read_dialog(row: Row) -> Row:
    row = tidy(row)
    messages = read_context(row)
    if (answer := first_of(row, ANSWERS)) is not None and not ends_in_reply(messages):
        messages += read_messages(answer, "assistant")
    if not any(message["role"] == "assistant" for message in messages):
        raise BadLayout(f'the assistant says nothing, and "completion" or "output" is missing. {columns(row)}')
    if next(message["role"] for message in messages if message["role"] != "system") == "assistant":
        raise BadLayout("the assistant speaks before the user does.")
    return {"messages": messages, **read_tools(row)}


def read_prompt(row: Row) -> Row:
    """Other columns stay, for a rule to read. A dialog or a preference gives its prompt."""
    row = tidy(row)
    if "chosen" in row:
        return question(read_preference(row))
    messages = read_context(row)
    while ends_in_reply(messages):
        messages.pop()
    rest = {key: value for key, value in row.items() if key not in {*CONVERSATIONS, *QUESTIONS, "tools"}}
    return storable(rest) | {"prompt": check_prompt(messages), **read_tools(row)}


def read_lone_prompt(row: Row) -> Row:
    """As `read_prompt`, where the file is known to hold prompts, so that a lone `text` is one."""
    return read_prompt({"prompt": row["text"]} if row.keys() == {"text"} else row)


def read_preference(row: Row) -> Row:
    row = tidy(row)
    for name in RANKS[1:]:
        if name not in row:
            raise BadLayout(f'"{name}" is missing. {columns(row)}')
    sides = {name: read_messages(row[name], "assistant") for name in RANKS if name != "edited" or row.get(name)}
    # Each side may repeat the prompt before its own answer.
    chosen, shared = sides["chosen"], 0
    if chosen[0]["role"] != "assistant":
        while all(shared < len(side) - 1 and side[shared] == chosen[shared] for side in (chosen, sides["rejected"])):
            shared += 1
        while shared and chosen[shared]["role"] != "assistant":
            shared -= 1
    ranking = {name: side[shared:] if side[:shared] == chosen[:shared] else side for name, side in sides.items()}
    for name, side in ranking.items():
        if side[0]["role"] != "assistant" or not ends_in_reply(side):
            raise BadLayout(f'"{name}" should be the assistant\'s answer to the prompt that both sides share.')
    prompt = chosen[:shared] or read_context(row)
    if shared and prompt[0]["role"] != "system" and row.get("system"):
        prompt = read_messages(row["system"], "system") + prompt
    return {"prompt": check_prompt(prompt), **ranking, **read_strength(row), **read_tools(row)}


def read_answers(row: Row) -> Row:
    """Anything that can be scored: a ranking, a prompt with a list of samples, or a dialog."""
    row = tidy(row)
    if "chosen" in row or "rejected" in row:
        return read_preference(row)
    if (samples := first_of(row, SAMPLES)) is None:
        check_prompt((exchange := last_exchange(read_dialog(row)))["prompt"])
        return exchange
    if not isinstance(samples := from_json(samples, "samples"), list):
        raise BadLayout(f"the samples should be a list of texts, but are {str(samples)[:60]!r}.")
    samples = [sample if isinstance(sample, dict) else {"text": sample} for sample in samples]
    if not all(isinstance(sample.get("text"), str) for sample in samples):
        raise BadLayout('each sample should be a text, or have one under "text".')
    return read_prompt({key: value for key, value in row.items() if key not in SAMPLES} | {"samples": samples})


def prompt_identity(row: Row) -> str:
    """What must not be on both sides of a split: the user's first words, whatever their case and spacing."""
    messages = row.get("messages") or row["prompt"]
    return plain_words(next((m["content"] for m in messages if m["role"] == "user"), ""))


def asks_nothing(row: Row) -> bool:
    """A spreadsheet's row with its prompt left blank."""
    messages = row.get("messages") or row["prompt"]
    return not any(m["content"].strip() for m in messages if m["role"] != "assistant")


def plain_words(text: str) -> str:
    return " ".join(text.casefold().split())


def question(row: Row) -> Row:
    return {key: row[key] for key in ("prompt", "tools") if key in row}


def user(text: str) -> list[Message]:
    return [{"role": "user", "content": text}]


def reply(text: str) -> list[Message]:
    return [{"role": "assistant", "content": text}]


def messages_of(dialog: Row) -> list[Message]:
    return dialog.get("messages") or dialog["prompt"] + dialog["completion"]


def last_exchange(dialog: Row) -> Row:
    """The last reply as the completion of all before it."""
    messages = messages_of(dialog)
    last = max(turn for turn, message in enumerate(messages) if message["role"] == "assistant")
    return question(dialog) | {"prompt": messages[:last], "completion": [messages[last]]}


def is_strong(ranking: Row, least: str) -> bool:
    """An ungraded pair is."""
    return STRENGTHS.index(ranking.get("strength", STRENGTHS[0])) <= STRENGTHS.index(least)


def tidy(row: Row) -> Row:
    """Known columns in one spelling, and none without a value."""
    names = {key: known if (known := snake_case(key)) in KNOWN else key for key in row}
    row = {names[key]: value for key, value in row.items() if value is not None}
    # OpenAI's preferences keep the messages and tools under "input".
    if isinstance(asked := row.get("input"), dict) and "messages" in asked:
        row = {key: value for key, value in row.items() if key != "input"} | tidy(asked)
    return row | {name: row[other] for other, name in SYNONYMS.items() if other in row and name not in row}


def columns(row: Row) -> str:
    return f"This row has: {', '.join(map(str, row)) or 'nothing'}."


def first_of(row: Row, names: tuple[str, ...]) -> Any:
    """Where tables of several layouts were joined, each row has empty cells under the others' names."""
    values = [row[name] for name in names if name in row]
    return next((value for value in values if value != ""), values[0] if values else None)


def ends_in_reply(messages: list[Message]) -> bool:
    return bool(messages) and messages[-1]["role"] == "assistant"


def check_prompt(messages: list[Message]) -> list[Message]:
    if not any(message["role"] == "user" for message in messages):
        raise BadLayout("the prompt has no message from the user.")
    return messages


def read_context(row: Row) -> list[Message]:
    if first_of(row, QUESTIONS) is None and "input" in row:
        row = row | {"prompt": row["input"], "input": None}
    if (conversation := first_of(row, CONVERSATIONS)) not in (None, ""):
        messages = read_messages(conversation, None)
    elif (asked := first_of(row, QUESTIONS)) is not None:
        if isinstance(asked, str) and (more := row.get("input") or row.get("context")):
            asked = f"{asked}\n\n{more}"
        history = from_json(row.get("history") or [], "history")
        if not (isinstance(history, list) and all(isinstance(pair, list) and len(pair) == 2 for pair in history)):
            raise BadLayout('"history" should be a list of [question, answer] pairs.')
        messages = [m for ask, say in history for m in read_messages(ask, "user") + read_messages(say, "assistant")]
        messages += read_messages(asked, "user")
    else:
        raise BadLayout(f'"messages", "conversations", "prompt" or "instruction" is missing. {columns(row)}')
    if row.get("system") and messages[0]["role"] != "system":
        messages = read_messages(row["system"], "system") + messages
    return messages


def read_grade(row: Row, name: str) -> float:
    """NaN, which equals nothing, if there is none. A spreadsheet may have written 4 as 4,0."""
    try:
        return float(str(row.get(name)).replace(",", "."))
    except ValueError:
        return math.nan


def read_strength(row: Row) -> Row:
    strength = snake_case(row.get("strength", ""))
    if strength in TIES or any(read_grade(row, won) == read_grade(row, lost) for won, lost in GRADES):
        return {"tied": True}
    if strength and strength not in STRENGTHS:
        raise BadLayout(f'"strength" is {row["strength"]!r}, but should be one of {", ".join(STRENGTHS)} or tie.')
    return {"strength": strength} if strength else {}
