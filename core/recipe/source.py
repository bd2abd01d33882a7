"""YAML text as plain values, with the line of each."""

from dataclasses import dataclass, field
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.events import CollectionEndEvent, CollectionStartEvent
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from ..errors import UserError

MAX_BYTES = 1 << 20
MAX_VALUES = 50_000
MAX_DEPTH = 16

Address = tuple[str | int, ...]


@dataclass
class Parsed:
    value: Any
    lines: dict[Address, int] = field(default_factory=dict)
    blanks: set[Address] = field(default_factory=set)
    """Keys with nothing after them, which YAML reads as null."""


def parse_yaml(text: bytes | str, name: str) -> Parsed:
    """Read YAML 1.2, in which `1e-5` is a number and `no` is Norwegian."""
    if len(text) > MAX_BYTES:
        raise UserError(f"{name} is larger than 1 MiB, which is the limit for a recipe.")
    try:
        check_depth(text, name)
        places = find_places(YAML(typ="safe", pure=True).compose(text), name)
        return Parsed(YAML(typ="safe", pure=True).load(text), *places)
    except MarkedYAMLError as error:
        place = f"{name}, line {error.problem_mark.line + 1}" if error.problem_mark else name
        hint = " Indent with spaces, not tabs." if "'\\t'" in str(error.problem) else ""
        raise UserError(f"{place}: this is not valid YAML: {error.problem}.{hint}") from None
    except (YAMLError, ValueError) as error:
        raise UserError(f"{name} is not valid YAML in UTF-8: {' '.join(str(error).split())}") from None


def check_depth(text: bytes | str, name: str) -> None:
    depth = 0
    for event in YAML(typ="safe", pure=True).parse(text):
        depth += isinstance(event, CollectionStartEvent) - isinstance(event, CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise UserError(f"{name}, line {event.start_mark.line + 1}: nested more than {MAX_DEPTH} deep.")


def find_places(root: Node | None, name: str) -> tuple[dict[Address, int], set[Address]]:
    lines, blanks = dict[Address, int](), set[Address]()
    waiting: list[tuple[Address, Node | None]] = [((), root)]
    visited = 0
    while waiting:
        address, node = waiting.pop()
        children: list[tuple[str | int, Node, Node]] = []
        if isinstance(node, MappingNode):
            children = [(str(key.value), key, value) for key, value in node.value]
        elif isinstance(node, SequenceNode):
            children = [(index, item, item) for index, item in enumerate(node.value)]
        visited += len(children)
        # Aliases let a few lines stand for a tree of any size.
        if visited > MAX_VALUES or len(address) > MAX_DEPTH:
            raise UserError(f"{name} holds more than {MAX_VALUES:,} values, or an alias that includes itself.")
        for part, marked, child in children:
            lines[(*address, part)] = marked.start_mark.line + 1
            waiting.append(((*address, part), child))
            if child.value == "":
                blanks.add((*address, part))
    return lines, blanks
