"""YAML text as plain values, with the line of each."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.composer import Composer, MaxDepthExceededError
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode
from ruamel.yaml.scanner import Scanner

from ..errors import UserError

MAX_BYTES = 1 << 20
MAX_VALUES = 50_000
MAX_DEPTH = 16
TOO_MANY = f"holds more than {MAX_VALUES:,} values, or an alias that includes itself"
NO_BREAK = "There is a no-break space here, as in text from a web page. Type a plain one."
# By what the parser says, or what the line holds.
HINTS = {
    "'\\t'": "Indent with spaces, not tabs.",
    "\xa0": NO_BREAK,
    "escape": "In double quotes, write a path with / and not \\.",
    "alias": "Put a value that begins with * in quotation marks.",
    "mapping values": "Check the indentation, and that a plain space follows each colon, also on the line before.",
}

Address = tuple[str | int, ...]


@dataclass
class Parsed:
    value: Any
    lines: dict[Address, int] = field(default_factory=dict)
    blanks: set[Address] = field(default_factory=set)
    """Keys with nothing after them, which YAML reads as null."""


@dataclass
class Layer:
    name: str
    folder: Path
    parsed: Parsed


class TabScanner(Scanner):
    """YAML forbids tabs only as indentation, but ruamel also refuses them before a value, a comment or a line's end."""

    def scan_to_next_token(self) -> None:
        super().scan_to_next_token()
        while self.reader.peek() == "\t":
            blanks = 1
            while self.reader.peek(blanks) in " \t":
                blanks += 1
            if self.allow_simple_key and self.reader.peek(blanks) not in "#\r\n\0":
                return
            self.reader.forward(blanks)
            super().scan_to_next_token()


class CountingComposer(Composer):
    """Stops at the limit, long before the end of a large file."""

    values = 0

    def compose_node(self, parent: Node | None, index: Node | int | None) -> Node:
        self.values += index is not None  # A key has none.
        if self.values > MAX_VALUES:
            raise OverflowError
        return super().compose_node(parent, index)


class DatesAsText(SafeConstructor):
    """No setting is a date, and folders are often named for one."""


DatesAsText.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


def parse_yaml(text: bytes | str, name: str) -> Parsed:
    """Read YAML 1.2, in which `1e-5` is a number and `no` is Norwegian."""
    if len(text) > MAX_BYTES:
        raise UserError(f"{name} is larger than 1 MiB, which is the limit for a recipe.")
    yaml = YAML(typ="safe", pure=True)
    yaml.Scanner, yaml.Composer, yaml.Constructor = TabScanner, CountingComposer, DatesAsText
    yaml.max_depth = MAX_DEPTH + 1  # The innermost value is a level too.
    try:
        root = yaml.compose(text)
        # Before construction, which would follow every alias of a merge key.
        places = find_places(root)
        return Parsed(root and yaml.constructor.construct_document(root), *places)
    except OverflowError:
        raise UserError(f"{name} {TOO_MANY}.") from None
    except MarkedYAMLError as error:
        place = f"{name}, line {error.problem_mark.line + 1}" if error.problem_mark else name
        raise UserError(f"{place}: {cause_of(error)}") from None
    except (YAMLError, ValueError, KeyError, TypeError) as error:
        raise UserError(f"{name} is not valid YAML in UTF-8: {' '.join(str(error).split())}") from None


def cause_of(error: MarkedYAMLError) -> str:
    if isinstance(error, MaxDepthExceededError):
        return f"nested more than {MAX_DEPTH} deep."
    problem = f"{error.context} {error.problem}" if str(error.problem).startswith("but") else error.problem
    hint = next((f" {hint}" for sign, hint in HINTS.items() if sign in str(error)), "")
    return f"this is not valid YAML: {problem}.{hint}"


def find_places(root: Node | None) -> tuple[dict[Address, int], set[Address]]:
    lines, blanks = dict[Address, int](), set[Address]()
    waiting: list[tuple[Address, Node | None]] = [((), root)]
    visited = 0
    while waiting:
        address, node = waiting.pop()
        children: list[tuple[str | int, Node, Node]] = []
        if isinstance(node, MappingNode):
            children = [(key.value if key.id == "scalar" else "", key, value) for key, value in node.value]
        elif isinstance(node, SequenceNode):
            children = [(index, item, item) for index, item in enumerate(node.value)]
        visited += len(children)
        # Aliases let a few lines stand for a tree of any size.
        if visited > MAX_VALUES or len(address) > MAX_DEPTH:
            raise OverflowError
        for part, marked, child in children:
            lines[(*address, part)] = marked.start_mark.line + 1
            waiting.append(((*address, part), child))
            if child.value == "":
                blanks.add((*address, part))
    return lines, blanks
