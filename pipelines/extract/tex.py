"""Where a text holds TeX, between any of the usual delimiters."""

import re
from collections.abc import Iterator

OPENER = re.compile(rb"\\[$\\]|\$\$?|\\[(\[]|\\begin\{([a-zA-Z]{1,20}\*?)\}")
CLOSERS = {b"$$": b"$$", b"\\(": b"\\)", b"\\[": b"\\]"}
ENVIRONMENT = re.compile(
    rb"(?:equation|(?:fl)?align(?:ed|at)?|eqnarray|gather(?:ed)?|multline|(?:display)?math|[pbBvV]?matrix|cases|array|split)"
    rb"\*?"
)
MAX_FORMULA_BYTES = 8000
INLINE = re.compile(rb"((?:[^$\\\n]|\\.|\n(?!\s*\n)){1,600}+)\$")
NOTATION = re.compile(rb"\\[a-zA-Z{|,;]|[\w)}][_^][{\\(]|(?<![a-zA-Z]{2})[_^]\w|\^")
OPERATOR = re.compile(rb"\w ?[=<>] ?[\w-]")
WORDS = re.compile(rb"(?<![\\a-zA-Z{])[a-zA-Z]{2,}[,.]? [a-zA-Z]{2,}|(?<![\\a-zA-Z{])[a-zA-Z]{5}|[\x80-\xff]{6}")
AMOUNT_AND_WORD = re.compile(rb"[\d.,]+[kKmM]? [a-zA-Z]{2}")
DANGLING = b' \t\n([{-+*/,;:=<>"`'


def tex_ranges(data: bytes) -> Iterator[tuple[int, int]]:
    """Byte ranges of formulas, with their delimiters."""
    if b"$" not in data and b"\\" not in data:
        return
    # The next place of each closer is remembered, so that unclosed openers cannot make the search quadratic.
    next_closer: dict[bytes, int] = {}
    position = 0
    while match := OPENER.search(data, position):
        opener, (start, position) = match[0], match.span()
        if opener == b"$":
            inline = INLINE.match(data, position)
            if inline and is_inline_formula(
                inline[1], data[max(start - 1, 0) : start], data[inline.end() : inline.end() + 1]
            ):
                position = inline.end()
                yield start, position
            continue
        closer = b"\\end{%b}" % match[1] if match[1] and ENVIRONMENT.fullmatch(match[1]) else CLOSERS.get(opener)
        if closer is None:
            continue
        if next_closer.get(closer, -1) < position:
            found = data.find(closer, position)
            next_closer[closer] = found if found >= 0 else len(data)
        end = next_closer[closer]
        if end < len(data) and end - position <= MAX_FORMULA_BYTES and (match[1] or is_formula(data[position:end])):
            position = end + len(closer)
            yield start, position


def is_formula(body: bytes) -> bool:
    if body.startswith(b"$") or not body.strip(b" \n$-,/"):
        return False
    return bool(NOTATION.search(body)) or not WORDS.search(body) or bool(OPERATOR.search(body))


def is_inline_formula(body: bytes, before: bytes, after: bytes) -> bool:
    """Single dollars are also prices and shell variables, so more is asked of what lies between them."""
    if after.isdigit():
        return False
    if NOTATION.search(body):
        return not (body[:1].isdigit() and body[-1:].isspace() and WORDS.search(body))
    if before.isalnum() or WORDS.search(body) or AMOUNT_AND_WORD.match(body):
        return False
    if body[:1].isspace() or body[-1] in DANGLING:
        return bool(OPERATOR.search(body)) and not after.isalpha()
    return not (after.isalpha() and len(body) > 2) and any(chr(byte).isalnum() for byte in body)
