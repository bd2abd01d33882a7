"""Tables of data, as one row a line with a tab between cells."""

from typing import NamedTuple

MAX_SPAN = 32
MAX_COLUMNS = 256
MAX_MEAN_CELL = 160


class Cell(NamedTuple):
    """A cell, by the range of the page's blocks that lie in it."""

    first: int
    last: int
    is_header: bool
    columns: int
    rows: int


def read_span(value: str | None) -> int:
    digits = (value or "").strip()[:9]
    return min(max(int(digits), 1), MAX_SPAN) if digits.isdecimal() else 1


def holds_data(rows: list[list[Cell]], blocks: list[str]) -> bool:
    """Tell data from layout, where cells are few, and hold whole parts of a page."""
    cells = [cell for row in rows for cell in row if cell.last > cell.first]
    full_rows = sum(sum(cell.last > cell.first for cell in row) > 1 for row in rows)
    has_headers = any(cell.is_header for cell in cells)
    if not full_rows or (len(rows) < 2 and not has_headers):
        return False
    if has_headers:
        return max(cell.last - cell.first for cell in cells) <= 30
    sizes = [sum(map(len, blocks[cell.first : cell.last])) for cell in cells]
    most_blocks = max(cell.last - cell.first for cell in cells)
    return most_blocks <= 4 and sum(sizes) <= MAX_MEAN_CELL * len(cells) and max(sizes) <= 5 * MAX_MEAN_CELL


def table_text(rows: list[list[Cell]], blocks: list[str]) -> str:
    """A cell that spans is written once, and leaves empty cells, so that columns stay in line."""
    lines = []
    covered_until: dict[int, int] = {}
    for number, row in enumerate(rows):
        line: list[str] = []
        for cell in row:
            while covered_until.get(len(line), 0) > number:
                line.append("")
            columns = cell.columns if len(line) < MAX_COLUMNS else 1
            if cell.rows > 1 and len(line) < MAX_COLUMNS:
                covered_until |= dict.fromkeys(range(len(line), len(line) + columns), number + cell.rows)
            text = " ".join(block.replace("\n", " ") for block in blocks[cell.first : cell.last])
            line += [text] + [""] * (columns - 1)
        if any(line):
            lines.append("\t".join(line).rstrip("\t") if row[-1].columns > 1 else "\t".join(line))
    return "\n".join(lines)
