"""Messages, tool calls and tools, from the forms in which data sets hold them."""

import json
import re
from collections.abc import Callable
from typing import Any

from .records.cells import parse_cell
from .tool_messages import Message

Row = dict[str, Any]

SPEAKERS = {
    "system": ("system", "developer"),
    "user": ("user", "human", "prompter"),
    "assistant": ("assistant", "gpt", "chatgpt", "bing", "bard", "model", "ai", "bot", "function_call"),
    "tool": ("tool", "observation", "ipython", "function"),
}
ROLES = {name: role for role, names in SPEAKERS.items() for name in names}
PARTS = {"text": "text", "input_text": "text", "output_text": "text", "reasoning": "reasoning", "tool_call": "call"}
TURN = re.compile(r"(?:^|\n\n)(Human|Assistant):")
TRANSCRIPT = re.compile(r"\s*+Human:.*\n\nAssistant:", re.DOTALL)
# A CSV's cell holds messages as JSON or as Python prints them. An answer that is some other JSON must stay text.
PRINTED = re.compile(r"""\[?\s*\{\s*["'](role|from|content|value)["']\s*:""")
PRINTED_ROLE = re.compile(rf"""["'](role|from)["']\s*:\s*["']({"|".join(ROLES)})["']""", re.IGNORECASE)
PRINTED_TEXT = re.compile(r"""["'](content|value|tool_calls)["']\s*:""")


class BadLayout(Exception):
    """Says what is wrong. The reader adds the place."""


def from_json(value: Any, name: str, parse: Callable[[str], Any] = parse_cell) -> Any:
    try:
        return parse(value) if isinstance(value, str) else value
    except (ValueError, RecursionError) as error:
        raise BadLayout(f"the {name} should be JSON: {error}.") from None


def storable(value: Any) -> Any:
    """Parquet holds dates, decimals and bytes, which JSON cannot."""
    return json.loads(json.dumps(value, default=str))


def prints_messages(text: str) -> bool:
    return bool(PRINTED.match(text) and PRINTED_ROLE.search(text) and PRINTED_TEXT.search(text))


def read_messages(value: Any, role: str | None) -> list[Message]:
    """`role` is the speaker of a bare string."""
    if isinstance(value, str) and not TRANSCRIPT.match(value) and (not role or prints_messages(value)):
        value = from_json(value, "messages")
    if isinstance(value, str) and TRANSCRIPT.match(value):
        parts = TURN.split(value.lstrip())[1:]
        value = [{"role": who, "content": said.strip()} for who, said in zip(parts[::2], parts[1::2], strict=True)]
        if role == "user" and not value[-1]["content"]:
            value.pop()
    elif isinstance(value, str | int | float):
        value = {"role": role, "content": str(value)}
    value = [value] if isinstance(value, dict) else value
    if not (isinstance(value, list) and value and all(isinstance(item, dict) for item in value)):
        raise BadLayout(f"expected text or a list of messages, but found {str(value)[:60]!r}.")
    # Parquet gives every message the keys of all the others, as nulls.
    return [read_message({str(key).lower(): own for key, own in item.items() if own is not None}) for item in value]


def read_message(item: Row) -> Message:
    if not (given := str(item.get("role") or item.get("from") or "").strip().lower()):
        raise BadLayout(f'a message has no "role". It has: {", ".join(item)[:80] or "nothing"}.')
    if not (role := ROLES.get(given)):
        raise BadLayout(f'"{given[:40]}" is not a role. The roles are {", ".join(SPEAKERS)}.')
    if role == "assistant" and item.get("weight") == 0:
        raise BadLayout('a reply has "weight": 0, but herder trains on every reply. Remove the reply or its weight.')
    content = item.get("content", item.get("value", item.get("text")))
    calls = item.get("tool_calls") or item.get("function_call") or []
    if given == "function_call":
        content, calls = "", from_json(content, "function_call")
    calls = list(calls) if isinstance(calls, list) else [calls]
    reasoning = item.get("reasoning_content") or ""
    if isinstance(content, list):
        parts = read_parts(content)
        content, reasoning, calls = "".join(parts["text"]), "".join(parts["reasoning"]), calls + parts["call"]
    if not isinstance(content, str | int | float) and not (content is None and calls):
        raise BadLayout(f'a message from the {role} has no text under "content".')
    message: Message = {"role": role, "content": "" if content is None else str(content)}
    extras = {"reasoning_content": str(reasoning), "tool_calls": [read_call(call) for call in calls]}
    return message | {key: value for key, value in extras.items() if value}


def read_parts(content: list[Any]) -> dict[str, list[str]]:
    parts: dict[str, list[str]] = {kind: [] for kind in PARTS.values()}
    for part in content:
        if not (isinstance(part, dict) and (kind := PARTS.get(str(part.get("type"))))):
            raise BadLayout(f"only text and tool calls can be trained on, but a message holds {str(part)[:60]!r}.")
        parts[kind].append(str(part.get("text") or part.get("value") or ""))
    return parts


def read_call(call: Any) -> Row:
    """Models' calls are read here too, so nothing but JSON will do."""
    call = from_json(call, "tool call", json.loads)
    call = call.get("function", call) if isinstance(call, dict) else call
    if not (isinstance(call, dict) and "name" in call):
        raise BadLayout('a tool call has no "name".')
    arguments = from_json(call.get("arguments") or call.get("parameters") or {}, "arguments", json.loads)
    return {"type": "function", "function": storable({"name": call["name"], "arguments": arguments})}


def read_tools(row: Row) -> Row:
    tools = storable(from_json(row["tools"], "tools")) if row.get("tools") else []
    if not (isinstance(tools, list) and all(isinstance(tool, dict) for tool in tools)):
        raise BadLayout('"tools" should be a list of JSON schemas.')
    return {"tools": [t if "function" in t else {"type": "function", "function": t} for t in tools]} if tools else {}
