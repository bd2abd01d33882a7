"""Whether a response calls the row's tools as their schemas allow."""

import json
import re
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.protocols import Validator
from jsonschema.validators import validator_for
from referencing import Registry
from referencing.exceptions import Unresolvable

from ...core.dialogs import BadLayout, Row, columns, from_json
from ...core.messages import read_call, read_tools

# Llama 3, Hermes, Qwen, Mistral and OpenAI all write a call as a JSON object, whatever they put around it.
CALL = re.compile(r"""<function=([\w.-]+)>\s*|\{(?=\s*["'](?:name|arguments|parameters)["']\s*:)""")
VALUES = ("const", "enum")
PYTHON_TYPES = {"dict": "object", "list": "array", "tuple": "array", "str": "string"}
PYTHON_TYPES |= {"int": "integer", "float": "number", "bool": "boolean"}


def suits(row: Row) -> bool:
    return bool(row.get("tools"))


def with_json_types(schema: Any) -> Any:
    """Data sets of tools often name types as Python does: `str`, `List[int]` or `int, optional`."""
    if isinstance(schema, list):
        return list(map(with_json_types, schema))
    if not isinstance(schema, dict):
        return schema
    given = re.split(r"[\[,]", schema["type"].lower())[0] if isinstance(schema.get("type"), str) else None
    renamed = {"type": PYTHON_TYPES.get(given, given)} if given else {}
    return {name: part if name in VALUES else with_json_types(part) for name, part in schema.items()} | renamed


def as_object(schema: Row) -> Row:
    """xLAM lists a tool's parameters with no schema around them."""
    if not all(isinstance(part, dict) and isinstance(part.get("type"), str) for part in schema.values()):
        return schema
    required = [name for name, part in schema.items() if "default" not in part and "optional" not in part["type"]]
    return {"type": "object", "properties": schema, "required": required}


def read(row: Row) -> tuple[dict[str, Validator], list[Row] | None]:
    """A validator of each tool's arguments, and the calls that are expected, if the row says."""
    if not (tools := read_tools(row).get("tools", [])) and row.get("calls") != []:
        raise BadLayout(f'"tools" is missing. {columns(row)}')
    validators = {}
    for tool in (tool["function"] for tool in tools):
        if not (isinstance(tool, dict) and isinstance(tool.get("name"), str)):
            raise BadLayout('each tool should have a "name".')
        if not isinstance(schema := from_json(tool.get("parameters") or {}, "parameters"), dict):
            raise BadLayout(f"the parameters of {tool['name']} should be a JSON schema.")
        schema = with_json_types(as_object(schema))
        kind = validator_for(schema, Draft202012Validator)
        try:
            kind.check_schema(schema)
        except SchemaError as error:
            raise BadLayout(f"the parameters of {tool['name']} are no JSON schema: {error.message[:200]}.") from None
        # A function takes no arguments but its own. With an empty registry, no reference is fetched.
        validators[tool["name"]] = kind({"unevaluatedProperties": False} | schema, registry=Registry())
    if (expected := from_json(row.get("calls"), "calls")) is None:
        return validators, None
    calls = expected if isinstance(expected, list) else [expected]
    return validators, [read_call(call)["function"] for call in calls]


def find_calls(response: str) -> list[Row] | None:
    """None if one of them is broken."""
    calls, place = [], 0
    while start := CALL.search(response, place):
        try:
            found, place = json.JSONDecoder().raw_decode(response, start.end() if start[1] else start.start())
            calls.append(read_call({"name": start[1], "arguments": found} if start[1] else found)["function"])
        except (ValueError, RecursionError, BadLayout):
            return None
    return calls


def fits(validators: dict[str, Validator], name: Any, arguments: Any) -> bool:
    try:
        return str(name) in validators and isinstance(arguments, dict) and validators[name].is_valid(arguments)
    except Unresolvable as error:
        raise BadLayout(f"the parameters of {name} refer to {error.ref}, which is not in them.") from None


def score(row: Row, response: str) -> bool:
    (validators, expected), calls = read(row), find_calls(response)
    if calls is None or not all(fits(validators, **call) for call in calls):
        return False
    if expected is None:
        return bool(calls)
    return len(calls) == len(expected) and all(calls.count(call) == expected.count(call) for call in expected)
