"""The code, formulas and tables of a plain text."""

import re
from collections.abc import Callable, Iterator

from ...core.documents import Kind, Span
from .source import has_source_name, is_prose, is_statement, looks_like_source
from .tex import tex_ranges

Ranges = Iterator[tuple[int, int]]

FENCE = re.compile(
    rb"^[ \t]*+(?P<fence>`{3,}+|~{3,4}+(?!~))[^`~\n]*+\n.*?(?:^[ \t]*+(?P=fence)[`~]*+(?=[ \t\r]*$)|\Z)", re.M | re.S
)
INLINE_CODE = re.compile(rb"`(?<![`\w]`)[^`\s](?:[^`\n']{0,200}[^`\s'])?`(?![`\w])")
PIPE_RULE = re.compile(rb"^[ |:+]*+-{2}[ |:+-]*+\r?$", re.M)
PIPE_ROWS = re.compile(rb"(?:^[^|\n]*+\|[^\n]*+(?:\n|\Z)){2,}+", re.M)
TAB_ROWS = re.compile(rb"(?:^\t?+[^\t\n]++\t[^\n]*+(?:\n|\Z)){2,}+", re.M)
LIST_ITEM = re.compile(rb"\s*(?:\W{1,3}|\(?\w{1,2}[.)])\t")
COMMAND = re.compile(rb"\s*[a-z][\w./-]*(?: [\w./:=@~\"'-]+){1,8}(?<![.,:])\s*$")
INDENTS = (b"    ", b"\t")
# Most prose has none of these.
CODE_SIGNS = ("=", "{", "\t", "    ", ");\n", "()", "#!", "<?", "):\n")
RAREST = {");\n": ";", "()": "(", "#!": "#", "<?": "<", "):\n": ")", "~~~": "~"}
OTHER_SIGNS = ("$", "\\", "|", "`", "~~~")


def find_spans(text: str, name: str = "") -> list[Span]:
    """`name` is that of the file which the text came from, if there is one."""
    if name and has_source_name(name):
        return [Span(0, len(text.encode(errors="replace")), Kind.CODE)] if text else []
    may_hold_code = holds_any(text, CODE_SIGNS)
    if not may_hold_code and not holds_any(text, OTHER_SIGNS):
        return []
    data = text.encode(errors="replace")
    fenced = b"```" in data or b"~~~" in data
    if may_hold_code and not fenced and looks_like_source(data):
        return [Span(0, len(data), Kind.CODE)]
    # Each finder sees only what those before it left.
    finders: list[tuple[bool, Callable[[bytes], Ranges], Kind]] = [
        (fenced, fenced_code, Kind.CODE),
        (b"|" in data, pipe_tables, Kind.TABLE),
        (b"\\begin" in data or b"$$" in data or b"\\[" in data, display_formulas, Kind.FORMULA),
        (may_hold_code, bare_code, Kind.CODE),
        (b"\t" in data, tab_tables, Kind.TABLE),
        (b"`" in data, inline_code, Kind.CODE),
        (True, tex_ranges, Kind.FORMULA),
    ]
    spans: list[Span] = []
    for applies, finder, kind in finders:
        if applies:
            starts, ends = [0, *(span.end for span in spans)], [*(span.start for span in spans), len(data)]
            for offset, limit in zip(starts, ends, strict=True):
                spans += [Span(offset + start, offset + end, kind) for start, end in finder(data[offset:limit])]
            spans.sort()
    return spans


def holds_any(text: str, signs: tuple[str, ...]) -> bool:
    # One character is found many times as fast as several, so each sign's rarest is looked for first.
    return any(RAREST.get(sign, sign) in text and sign in text for sign in signs)


def fenced_code(data: bytes) -> Ranges:
    for match in FENCE.finditer(data):
        # Tildes that never close are an ornament.
        if match["fence"].startswith(b"`") or (match[0].rstrip().endswith(b"~~~") and match[0].count(b"\n") > 1):
            yield match.span()


def inline_code(data: bytes) -> Ranges:
    return (match.span() for match in INLINE_CODE.finditer(data))


def display_formulas(data: bytes) -> Ranges:
    """Those on lines of their own, which could pass for code."""
    return (
        (start, end)
        for start, end in tex_ranges(data)
        if b"\n" in data[start:end] and data[start : start + 2] in (b"$$", b"\\[", b"\\b")
    )


def pipe_tables(data: bytes) -> Ranges:
    for match in PIPE_ROWS.finditer(data):
        table = match[0].rstrip()
        rows = [row.strip() for row in table.split(b"\n")]
        ruled = any(PIPE_RULE.match(row) for row in rows[:3])
        boxed = all(row.startswith(b"|") and row.endswith(b"|") and len(row) > 2 for row in rows)
        even = len(rows) > 2 and len({row.count(b" | ") for row in rows}) == 1 and rows[0].count(b" | ") > 1
        if ruled or boxed or even:
            yield match.start(), match.start() + len(table)


def tab_tables(data: bytes) -> Ranges:
    for match in TAB_ROWS.finditer(data):
        table = match[0].rstrip(b"\r\n")
        rows = table.split(b"\n")
        if not all(LIST_ITEM.match(row) and row.count(b"\t") == 1 for row in rows):
            yield match.start(), match.start() + len(table)


def bare_code(data: bytes) -> Ranges:
    """Runs of statements and indented lines, with no fence around them."""
    run: list[bytes] = []
    start = end = offset = 0
    for line in [*data.split(b"\n"), b"."]:
        if line.strip():
            if is_statement(line) or (line.startswith(INDENTS) and not is_prose(line)):
                start, end = start if run else offset, offset + len(line.rstrip())
                run.append(line)
            elif run:
                if is_listing(run):
                    yield start, end
                run = []
        offset += len(line) + 1


def is_listing(lines: list[bytes]) -> bool:
    statements = sum(map(is_statement, lines))
    if all(line.startswith(INDENTS) for line in lines):
        return 4 * statements >= len(lines) or all(map(COMMAND.match, lines))
    return statements >= 2 and 3 * statements >= len(lines)
