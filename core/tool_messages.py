"""Tools, calls and results, in a form that a model's own chat template shows."""

import json
from collections.abc import Callable, Sequence
from itertools import count, groupby
from typing import Any, NamedTuple

Message = dict[str, Any]

ASK: Message = {"role": "user", "content": "a"}
REPLY: Message = {"role": "assistant", "content": "b"}


class Shown(NamedTuple):
    """What a template shows. The rest it refuses, or leaves out in silence."""

    system: bool
    tools: bool
    calls: bool
    results: bool


def find_shown(render: Callable[[list[Message], Any], str]) -> Shown:
    """`render` gives nothing for a dialog that the template refuses."""
    listed = {"name": "f", "description": "@tools", "parameters": {"type": "object", "properties": {}}}
    tools = [{"type": "function", "function": listed}]
    calling = REPLY | {
        "content": "",
        "tool_calls": [{"type": "function", "function": {"name": "calls_", "arguments": {}}}],
    }
    calls = "calls_" in render(with_ids([ASK, calling]), tools)
    answered = with_ids([ASK, calling if calls else REPLY, {"role": "tool", "content": "@result"}, REPLY])
    system = "@system" in render([{"role": "system", "content": "@system"}, ASK], None)
    return Shown(system, "@tools" in render([ASK], tools), calls, "@result" in render(answered, tools))


def with_ids(messages: Sequence[Message]) -> list[Message]:
    """Some templates match results to calls by an id of nine characters. Results answer calls in their order."""
    numbers, waiting, linked = count(1), list[Message](), []
    for message in messages:
        if calls := message.get("tool_calls"):
            message = message | {"tool_calls": [{"id": f"call{next(numbers):05}"} | call for call in calls]}
            waiting = list(message["tool_calls"])
        elif message["role"] == "tool" and waiting:
            call = waiting.pop(0)
            message = {"tool_call_id": call["id"], "name": call["function"]["name"]} | message
        linked.append(message)
    return linked


def with_calls_as_text(message: Message) -> Message:
    calls = [call["function"] for call in message.get("tool_calls", [])]
    lines = [json.dumps({"name": c["name"], "parameters": c["arguments"]}, ensure_ascii=False) for c in calls]
    rest = {key: value for key, value in message.items() if key != "tool_calls"}
    return rest | {"content": "\n".join(filter(None, [message["content"], *lines]))}


def with_results_as_text(messages: Sequence[Message]) -> list[Message]:
    told: list[Message] = []
    for results, run in groupby(messages, lambda message: message["role"] == "tool"):
        own = list(run)
        told += [{"role": "user", "content": "\n".join(result["content"] for result in own)}] if results else own
    return told


def adapt(messages: Sequence[Message], tools: Any, shown: Shown) -> tuple[list[Message], Any]:
    """What the template would not show becomes plain text. The assistant's turns stay as many."""
    messages = with_ids(messages)
    if tools and not shown.tools:
        listing, first = f"You can call these tools:\n{json.dumps(tools, ensure_ascii=False)}", messages[0]
        if first["role"] == "system" or not shown.system:
            messages[0] = first | {"content": f"{first['content']}\n\n{listing}"}
        else:
            messages.insert(0, {"role": "system", "content": listing})
    messages = messages if shown.calls else list(map(with_calls_as_text, messages))
    return messages if shown.results else with_results_as_text(messages), tools if shown.tools else None


def transcript(messages: Sequence[Message]) -> str:
    return "\n\n".join(f"{m['role'].capitalize()}: {with_calls_as_text(m)['content']}" for m in messages)
