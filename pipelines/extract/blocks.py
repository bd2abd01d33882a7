"""A page as a sequence of blocks of text, and the containers that group them."""

from dataclasses import dataclass, field

from ...core.documents import Kind
from .code import tidy
from .marks import EDGE, mark, unmark
from .tables import Cell, holds_data, table_text

# Whitespace to `str.split`, so that a block of nothing but line breaks is empty.
BREAK = "\x1c"
CODE_START = EDGE + chr(Kind.CODE)


@dataclass(slots=True)
class Block:
    text: str
    """With its code and formulas marked."""
    linked: int = 0
    """How many of its characters are in links."""
    inner: str = ""
    """The labels of the inline elements in it. A label is an element's tag, classes, id and role."""
    label: str = ""
    """The labels of the elements that hold this block and no other."""
    kind: Kind | None = None
    hidden: bool = False
    images: int = 0
    """In it, or since the block before. So too for `controls`: form fields, players, and links with no text."""
    controls: int = 0


@dataclass(slots=True)
class Container:
    """The elements that hold the blocks from `first` up to `last`, which are two or more."""

    first: int
    last: int
    label: str


@dataclass(slots=True)
class Layout:
    blocks: list[Block] = field(default_factory=list)
    containers: list[Container] = field(default_factory=list)
    """Inner ones come before the one that holds them."""
    title: str = ""
    description: str = ""
    page_type: str = ""

    def enclose(self, first: int, label: str) -> None:
        """Note an element that holds the blocks from `first` on."""
        last = len(self.blocks)
        if last - first == 1:
            self.blocks[first].label += label
        elif self.containers and (inner := self.containers[-1]).first == first and inner.last == last:
            inner.label += label
        else:
            self.containers.append(Container(first, last, label))

    def merge(self, first: int, text: str, kind: Kind) -> None:
        """Replace the blocks from `first` on by one."""
        parts = self.blocks[first:]
        inner = " ".join(part.inner + part.label for part in parts[:8])
        self.blocks[first:] = [Block(mark(text, kind), sum(part.linked for part in parts), inner, kind=kind)]
        while self.containers and self.containers[-1].first >= first:
            self.containers.pop()

    def merge_table(self, rows: list[list[Cell]]) -> None:
        rows = [row for row in rows if row]
        if not rows or rows[-1][-1].last != len(self.blocks):
            return
        first = rows[0][0].first
        if any(block.kind is Kind.TABLE or (block.kind and "\n" in block.text) for block in self.blocks[first:]):
            return
        texts = [block.text for block in self.blocks[first:]]
        rows = [[cell._replace(first=cell.first - first, last=cell.last - first) for cell in row] for row in rows]
        if sum(cell.last - cell.first for row in rows for cell in row) == len(texts) and holds_data(rows, texts):
            self.merge(first, table_text(rows, texts), Kind.TABLE)

    def merge_code_lines(self, first: int, lines: list[str]) -> None:
        self.merge(first, tidy("\n".join(lines)), Kind.CODE)


def paragraph_text(raw: str) -> str:
    if BREAK not in raw:
        return " ".join(raw.split())
    return "\n".join(filter(None, (" ".join(line.split()) for line in raw.split(BREAK))))


def as_code_line(raw: str) -> str | None:
    """The line with its indentation, if all of it is in <code>."""
    if "".join(raw.split(EDGE)[::2]).strip() or EDGE + chr(Kind.FORMULA) in raw:
        return None
    return unmark(raw.strip(" \t\n")).replace(BREAK + "\n", "\n").replace(BREAK, "\n")
