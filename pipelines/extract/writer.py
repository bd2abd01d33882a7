"""Gathers the pieces of text that a walk over a page meets, into paragraphs, listings and tables."""

import re

from ...core.documents import Kind
from .code import tidy
from .formulas import mark_written_formulas
from .marks import EDGE, mark, unmark
from .tables import Cell, holds_data, table_text

# Whitespace to `str.split`, so that a block of nothing but line breaks is empty.
BREAK = "\x1c"
FENCED = re.compile(r"```[^`\n\x1c]*+[\n\x1c]((?:[^`]++|`(?!``))*+)```")
CODE_START, FORMULA_START = EDGE + chr(Kind.CODE), EDGE + chr(Kind.FORMULA)


class Writer:
    def __init__(self, has_asciimath: bool) -> None:
        self.has_asciimath = has_asciimath
        self.blocks: list[str] = []
        self.pieces: list[str] = []
        self.code_lines: dict[int, str] = {}
        """The blocks that are wholly in <code>, with their indentation, in case they prove to be a listing."""

    def flush(self) -> None:
        """End the paragraph."""
        raw = "".join(self.pieces)
        self.pieces.clear()
        if "```" not in raw or EDGE in raw:
            self.add_paragraph(raw)
            return
        # Markdown that the page left for a script to render.
        for index, part in enumerate(FENCED.split(raw.replace(BREAK + "\n", BREAK))):
            if index % 2:
                self.add_listing(tidy(part), in_table=False)
            else:
                self.add_paragraph(part)

    def add_paragraph(self, raw: str) -> None:
        if not raw.isascii():
            raw = raw.replace("\u200b", "").replace("\ufeff", "")
        if "[/" in raw or self.has_asciimath:
            raw = mark_written_formulas(raw, self.has_asciimath)
        if BREAK in raw:
            text = "\n".join(filter(None, (" ".join(line.split()) for line in raw.split(BREAK))))
        else:
            text = " ".join(raw.split())
        line = as_code_line(raw) if text.startswith(CODE_START) else None
        if line is None and text:
            self.blocks.append(text)
        elif line and not line.isspace():
            self.code_lines[len(self.blocks)] = line
            self.blocks.append(mark(tidy(line if "\n" in line.strip() else line.strip()), Kind.CODE))
        elif len(self.blocks) - 1 in self.code_lines:
            self.code_lines[len(self.blocks) - 1] += "\n"

    def add_listing(self, code: str, in_table: bool) -> None:
        if self.pieces:
            self.flush()
        is_line_numbers = in_table and code.lstrip().startswith("1\n") and "".join(code.split()).isdecimal()
        if code and not is_line_numbers:
            self.blocks.append(mark(code, Kind.CODE))

    def join_code_lines(self, first: int) -> None:
        """Blocks that are all in <code>, from `first` on, are one listing."""
        indices = range(first, len(self.blocks))
        if indices[-1] in self.code_lines and all(index in self.code_lines for index in indices):
            self.blocks[first:] = [mark(tidy("\n".join(self.code_lines[index] for index in indices)), Kind.CODE)]
        self.forget_code_lines(first)

    def forget_code_lines(self, first: int) -> None:
        while self.code_lines and next(reversed(self.code_lines)) >= first:
            self.code_lines.popitem()

    def join_table(self, rows: list[list[Cell]]) -> None:
        """Make one block of a table of data. A table that lays out the page, or a listing, stays as its blocks."""
        rows, blocks = [row for row in rows if row], self.blocks
        if not rows or any(block.startswith(CODE_START) and "\n" in block for block in blocks[rows[0][0].first :]):
            return
        first = rows[0][0].first
        in_cells = sum(cell.last - cell.first for row in rows for cell in row)
        if in_cells == len(blocks) - first and holds_data(rows, blocks):
            blocks[first:] = [mark(table_text(rows, blocks), Kind.TABLE)]
            self.forget_code_lines(first)


def as_code_line(raw: str) -> str | None:
    if "".join(raw.split(EDGE)[::2]).strip() or FORMULA_START in raw:
        return None
    return unmark(raw.strip(" \t\n")).replace(BREAK + "\n", "\n").replace(BREAK, "\n").strip("\n")
