"""Words and symbols joined into tokens, with counts for each line.

Gopher's and FineWeb's thresholds were set on spaCy's English tokens, so these follow the rules that matter most there:
punctuation stands apart, but a number, an address or an abbreviation stays whole.
"""

import unicodedata
from functools import cache
from typing import NamedTuple

import numpy as np
from numba import njit

from ..engine.worker import loading
from ..kernels import kernel
from .segment import DIGIT, ENDS_CAPITAL, JOINED, LETTER, OPENS_CAPITAL, SIZE_UNIT, SYMBOL, UNSPACED, Segments, absorb

# The columns of a line's counts. A chunk is what stands between two spaces.
(
    TOKENS, LETTER_TOKENS, WORD_TOKENS, WORD_CHARACTERS, WORDS, NUMBERS, UNSPACED_WORDS, LETTERS, LONGEST_WORD,
    CHUNKS, LONGEST_CHUNK, SENTENCES, HASHES, ELLIPSES, BRACES, OPENING, ENDING, COLUMNS,
) = range(18)  # fmt: skip
# What a symbol can do. OPENING and ENDING hold those of a line's first and last token.
PREFIX, SUFFIX, INFIX, ARITHMETIC, APOSTROPHE, STOP, QUOTE, BULLET, ELLIPSIS, ICON, LITERAL = (
    1 << n for n in range(11)
)
BOTH_ENDS = ",:;!?¿؟¡()[]{}<>_#*&。？！，、；：～·।،۔؛٪'\"”“`‘´’‚„»«「」『』（）〔〕【】《》〈〉—–…"
ROLES = {
    PREFIX: BOTH_ENDS + "§%=+$£€¥",
    SUFFIX: BOTH_ENDS + ".%+$£€¥",
    INFIX: "-–—~:<>=/,…",
    ARITHMETIC: "+-*^",
    APOSTROPHE: "'’",
    STOP: ".!?。！？．｡।॥۔؟։።፧။។‼⁇⁈⁉",
    QUOTE: "'\"",
    BULLET: "•-",
    ELLIPSIS: "…",
    LITERAL: "\"'[]{}()-",
}
DOT, HYPHEN, SLASH, COLON, HASH, BRACE = (np.uint64(ord(symbol)) for symbol in ".-/:#{")


@cache
@loading()
def roles() -> np.ndarray:
    """For the basic plane. The symbols beyond it are taken as icons."""
    table = np.zeros(0x10001, np.int16)
    icons = [code for code in range(0xA0, 0x3300) if unicodedata.category(chr(code)) == "So"]
    table[[*icons, -1]] = PREFIX | SUFFIX | ICON
    for role, symbols in ROLES.items():
        table[list(map(ord, symbols))] |= role
    return table


@njit(inline="always")
def role_of(pieces: np.ndarray, kinds: np.ndarray, table: np.ndarray, at: int) -> int:
    return table[min(pieces[at], np.uint64(0x10000))] if kinds[at] == SYMBOL else 0


@kernel
def cut_chunk(
    pieces: np.ndarray, kinds: np.ndarray, shapes: np.ndarray, table: np.ndarray, start: int, end: int, cuts: np.ndarray
) -> None:
    """Mark the pieces of a chunk at which a token begins."""
    first, last = start, end - 1
    while first < last and (
        role_of(pieces, kinds, table, first) & PREFIX or (pieces[first] == DOT and pieces[first + 1] == DOT)
    ):
        while pieces[first] == DOT and first < last and pieces[first + 1] == DOT:
            first += 1
        first += 1
        cuts[min(first, last)] |= first <= last
    while first < last and role_of(pieces, kinds, table, last) & SUFFIX:
        if pieces[last] == DOT and pieces[last - 1] == DOT:
            while last > first and pieces[last - 1] == DOT:
                last -= 1
        elif pieces[last] == DOT and kinds[last - 1] == LETTER and shapes[last - 1] < 2 * SIZE_UNIT:
            break  # An initial, or the end of "e.g.".
        cuts[last] = True
        last -= 1
    for at in range(first + 1, last):
        if pieces[at] == COLON and pieces[at + 1] == SLASH:
            return
    for at in range(first + 1, last + 1):
        before, role = kinds[at - 1], role_of(pieces, kinds, table, at)
        cuts[at] |= kinds[at] == UNSPACED or before == UNSPACED
        if kinds[at] != SYMBOL or at == last:
            continue
        run = at + 1
        while run < last and pieces[run] == pieces[at] and pieces[at] in (DOT, HYPHEN):
            run += 1
        after = kinds[run]
        if role & APOSTROPHE:
            cuts[at] |= before >= DIGIT and after == LETTER and shapes[run] < 3 * SIZE_UNIT
        elif (
            role & (ICON | ELLIPSIS)
            or (role & INFIX and before >= DIGIT and after >= LETTER)
            or (role & ARITHMETIC and before == DIGIT and after == DIGIT)
            or (pieces[at] == DOT and before != SYMBOL and run > at + 1)
            or (
                pieces[at] == DOT
                and before == LETTER
                and shapes[run] & OPENS_CAPITAL
                and not shapes[at - 1] & ENDS_CAPITAL
            )
        ):
            cuts[at] = cuts[run] = True


@kernel
def count_lines(
    pieces: np.ndarray,
    kinds: np.ndarray,
    shapes: np.ndarray,
    bounds: np.ndarray,
    table: np.ndarray,
    cuts: np.ndarray,
    words: np.ndarray,
    tokens: np.ndarray,
    sizes: np.ndarray,
    counts: np.ndarray,
) -> int:
    total = word_count = 0
    for line in range(len(counts)):
        own, at, end, stopped = counts[line], bounds[line], bounds[line + 1], True
        while at < end:
            stop, length = at + 1, 0
            while stop < end and shapes[stop] & JOINED:
                stop += 1
            if stop > at + 1:
                cut_chunk(pieces, kinds, shapes, table, at, stop, cuts)
            while at < stop:
                token, size, kind, role, dots = np.uint64(0), 0, SYMBOL, 0, 0
                while True:
                    letters, piece = int(shapes[at] // SIZE_UNIT), pieces[at]
                    token, size = absorb(token + np.uint64(shapes[at] & OPENS_CAPITAL), piece), size + letters
                    if kinds[at] == SYMBOL:
                        role, dots = role_of(pieces, kinds, table, at), dots + 1 if piece == DOT else 0
                        role |= ELLIPSIS * (dots >= 3)
                        own[ELLIPSES] += role & ELLIPSIS != 0 and dots % 3 == 0
                        own[HASHES] += piece == HASH
                        own[BRACES] += piece == BRACE
                    else:
                        role, dots, kind = LITERAL * (kinds[at] == DIGIT), 0, max(kind, kinds[at])
                        words[word_count], word_count = piece, word_count + 1
                        own[WORDS] += 1
                        own[NUMBERS] += kinds[at] == DIGIT
                        own[UNSPACED_WORDS] += kinds[at] == UNSPACED
                        own[LETTERS] += letters * (kinds[at] != DIGIT)
                        own[LONGEST_WORD] = max(own[LONGEST_WORD], letters)
                    if at == bounds[line]:
                        own[OPENING] = role
                    at += 1
                    if at == stop or cuts[at]:
                        break
                tokens[total], sizes[total], total, length = token, size, total + 1, length + size
                own[TOKENS] += 1
                own[LETTER_TOKENS] += kind >= LETTER
                own[ENDING] = role
                if kind != SYMBOL or role & ICON:
                    own[WORD_TOKENS] += 1
                    own[WORD_CHARACTERS] += size
                    own[SENTENCES] += stopped
                    stopped = False
                else:
                    stopped |= size == 1 and role & STOP != 0
            own[CHUNKS] += 1
            own[LONGEST_CHUNK] = max(own[LONGEST_CHUNK], length)
    return total


class Tokens(NamedTuple):
    hashes: np.ndarray
    sizes: np.ndarray
    """In characters."""
    counts: np.ndarray
    """A row for each line."""
    words: np.ndarray
    """As the segmenter gives them without symbols."""


def tokenise(found: Segments) -> Tokens:
    """`found` must have its symbols."""
    words, hashes, sizes = (np.empty(len(found.words), kind) for kind in (np.uint64, np.uint64, np.int32))
    counts, cuts = np.zeros((len(found.line_hashes), COLUMNS), np.int32), np.zeros(len(found.words) + 1, bool)
    pieces = found.words, found.kinds, found.shapes, found.line_words
    total = count_lines(*pieces, roles(), cuts, words, hashes, sizes, counts)
    return Tokens(hashes[:total], sizes[:total], counts, words[: counts[:, WORDS].sum()])
