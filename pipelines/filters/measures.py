"""The scores that the heuristics judge. All are of the lines that are left, and those for prose are of prose alone."""

import numpy as np
import pyarrow as pa

from ...core.documents import Kind
from ..arrays import as_lists, bounds_of
from ..kernels import kernel
from ..text import tokens as t
from .divergence import histograms
from .lines import GENERATED, LOREM, STOP_WORDS, LineRules, Lines, read_lines
from .repetition import DUPLICATE_GRAMS, TOP_GRAMS, coverage, repeated_grams, repeated_lines

TEXT_GRAM = 10
SHORT_LINE, SENTENCE_WORDS = 30, 3
MINIFIED_LINE, HEAD_LINES, ENCODED_WORD, MIN_DATA = 1000, 10, 48, 2000

Scores = dict[str, np.ndarray]


@kernel
def copy_runs(values: np.ndarray, bounds: np.ndarray, chosen: np.ndarray, found: np.ndarray) -> int:
    total = 0
    for run in range(len(chosen)):
        if chosen[run]:
            own, target = values[bounds[run] : bounds[run + 1]], found[total:]
            for index in range(len(own)):
                target[index] = own[index]
            total += len(own)
    return total


def chosen_runs(values: np.ndarray, bounds: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """The values of the runs that a mask has."""
    found = np.empty_like(values)
    return found[: copy_runs(values, bounds, chosen, found)]


def share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.maximum(1, whole)


def word_scores(lines: Lines, left: np.ndarray, prose: np.ndarray, words: np.ndarray) -> Scores:
    count, dirty, sizes = lines.total(lines[t.WORDS], prose), lines.total(lines.dirty, prose), lines.found.line_sizes
    return {
        "words": lines.total(lines[t.WORDS], left) - lines.total(lines[t.UNSPACED_WORDS], left) / 3,
        "prose_words": count,
        "prose_share": share(lines.total(sizes, prose), lines.total(sizes, left)),
        "letter_words": 1 - share(lines.total(lines[t.NUMBERS], prose), count),
        "repetition": coverage(words, bounds_of(count), lines.total(lines[t.UNSPACED_WORDS], prose), TEXT_GRAM),
        "dirty_count": dirty,
        "dirty_words": share(dirty, count),
    }


def page_scores(lines: Lines, prose: np.ndarray) -> Scores:
    """Gopher's, C4's and FineWeb's."""
    found, sizes = lines.found, lines.found.line_sizes
    written, worded = prose & (found.line_hashes != 0), prose & (lines.spaced_words >= SENTENCE_WORDS)
    count, tokens, letters = lines.total(1, prose), lines.total(lines[t.TOKENS], prose), lines.total(sizes, prose)
    characters, bounds = letters + count - 1, bounds_of(lines[t.TOKENS])
    # N-grams of single characters say nothing, and repeat so often that they are slow to count.
    spaced = 2 * lines.total(lines[t.UNSPACED_WORDS], prose) <= tokens
    hashes, lengths = (chosen_runs(own, bounds, prose & spaced[found.line_texts]) for own in lines.tokens[:2])
    grams = repeated_grams(hashes, lengths, bounds_of(tokens * spaced))
    names = [*(f"top_{n}grams" for n in TOP_GRAMS), *(f"duplicate_{n}grams" for n in DUPLICATE_GRAMS)]
    by_line, by_paragraph = repeated_lines(found.line_hashes[prose], sizes[prose], bounds_of(count))
    stop_words = np.bitwise_or.reduceat(lines.lists * prose, found.text_lines[:-1]) >> np.uint64(STOP_WORDS)
    return {
        "word_length": share(lines.total(lines[t.WORD_CHARACTERS], prose), lines.total(lines[t.WORD_TOKENS], prose)),
        "hashes": share(lines.total(lines[t.HASHES], prose), tokens),
        "ellipses": share(lines.total(lines[t.ELLIPSES], prose), tokens),
        "bullet_lines": share(lines.total(lines[t.OPENING] & t.BULLET != 0, prose), count),
        "ellipsis_lines": share(lines.total(lines[t.ENDING] & t.ELLIPSIS != 0, prose), count),
        "letter_tokens": share(lines.total(lines[t.LETTER_TOKENS], prose), tokens),
        "stop_words": np.bitwise_count(stop_words),
        "duplicate_paragraphs": share(by_paragraph[1], by_paragraph[0]),
        "duplicate_paragraph_characters": share(by_paragraph[2], characters),
        "duplicate_lines": share(by_line[1], by_line[0]),
        "duplicate_line_characters": share(by_line[2], characters),
        **{name: share(grams[:, number], characters) for number, name in enumerate(names)},
        "lorem_ipsum": lines.total(lines.has(LOREM), worded),
        "braces": lines.total(lines[t.BRACES], worded),
        "sentences": lines.total(np.maximum(1, lines[t.SENTENCES]), worded),
        "ended_lines": share(lines.total(lines[t.ENDING] & t.STOP != 0, written), by_line[0]),
        "short_lines": share(lines.total(sizes <= SHORT_LINE, written), by_line[0]),
        "repeated_characters": share(by_line[2], letters),
        "line_breaks": share(count - 1, tokens),
    }


def code_scores(lines: Lines, left: np.ndarray, code: np.ndarray) -> Scores:
    sizes = lines.found.line_sizes
    # Words and symbols, so that indentation counts for nothing.
    weights = lines[t.WORD_CHARACTERS] + lines[t.TOKENS] - lines[t.WORD_TOKENS]
    literal = (lines[t.OPENING] & t.LITERAL != 0) & (lines[t.OPENING] & t.BULLET == 0)
    data = literal | (3 * lines[t.LETTERS] < weights) | (lines[t.LONGEST_WORD] >= ENCODED_WORD)
    weight = lines.total(weights, left)
    return {
        "minified": share(lines.total(sizes, code & (sizes > MINIFIED_LINE)), lines.total(sizes, left)),
        "generated": lines.total(lines.has(GENERATED), code & (lines.found.line_numbers < HEAD_LINES)),
        "data": share(lines.total(weights, code & data), weight) * (weight >= MIN_DATA),
    }


def measure(batch: pa.Table, removed: pa.ListArray, rules: LineRules, dirty: tuple[str, ...]) -> pa.Table:
    """The scores, the further lines that go with their rules, and the counts of hashed words."""
    lines = read_lines(batch, rules, dirty)
    found, broken = lines.found, lines.broken_rules(rules)
    earlier = found.marked(removed)
    going = (broken >= 0) & ~earlier
    left = ~earlier & ~going
    prose = left & ~lines.spared
    words = chosen_runs(lines.tokens.words, bounds_of(lines[t.WORDS]), prose)
    scores = word_scores(lines, left, prose, words) | page_scores(lines, prose)
    code, formulas = (found.spared(batch["spans"], kind) for kind in (Kind.CODE, Kind.FORMULA))
    scores |= code_scores(lines, left, code)
    scores["technical_share"] = share(*(lines.total(found.line_sizes, own) for own in (code | formulas, left)))
    bounds = bounds_of(lines.total(1, going))
    return pa.table(
        {name: values.astype(np.float32) for name, values in scores.items()}
        | {"going_lines": as_lists(found.line_numbers[going].astype(np.int32), bounds)}
        | {"going_rules": as_lists(broken[going].astype(np.int8), bounds)}
        | {"histogram": as_lists(*histograms(words, bounds_of(scores["prose_words"])))}
    )
