import unicodedata
from itertools import accumulate

import pyarrow as pa
import regex

from herder.pipelines.read.columns import SPANS
from herder.pipelines.text.cut import replace_ranges
from herder.pipelines.text.phrases import Phrases
from herder.pipelines.text.segment import SYMBOL, buffers, segment
from herder.pipelines.text.tokens import CHUNKS, TOKENS, WORDS, tokenise

# Latin, Greek, Cyrillic, Hebrew and Arabic, Devanagari, Thai, punctuation, kana, Han, Hangul, emoji and rare Han.
BLOCKS = [(0x21, 0x7F), (0xA1, 0x100), (0x386, 0x3CF), (0x400, 0x460), (0x5D0, 0x670), (0x900, 0x970), (0xE01, 0xE3B)]
BLOCKS += [
    (0x2000, 0x2060),
    (0x3041, 0x3097),
    (0x4E00, 0x4E09),
    (0xAC00, 0xAC09),
    (0x1F600, 0x1F609),
    (0x20000, 0x20009),
]
COMMON = [*"aAb1  \n\t..-',:/()", "e.g.", "...", "http://"]
SPACE = r"\p{Z}\t-\r\x85\u200b\ufeff"
UNSPACED = r"(?=[\p{L}\p{M}])[\p{Han}\p{Hiragana}\p{Thai}]"
WORD = rf"{UNSPACED}|(?:(?!{UNSPACED})[\p{{L}}\p{{M}}\p{{N}}])+"
PIECE, CHUNK = regex.compile(rf"({WORD})|[^{SPACE}]"), regex.compile(rf"[^{SPACE}]+")


def texts_of(chance):
    def character():
        own = chr(chance.randrange(*chance.choice(BLOCKS)))
        # The regex package may know a later Unicode than Python does.
        return own if chance.random() < 0.4 and unicodedata.category(own) != "Cn" else chance.choice(COMMON)

    return ["".join(character() for _ in range(chance.choice([0, 1, 5, 80]))) for _ in range(chance.randint(1, 8))]


def test_words_symbols_and_tokens_in_any_script_equal_those_of_a_regular_expression(examples):
    hashes = {}
    for chance in examples(200):
        texts = texts_of(chance)
        column, lines = pa.chunked_array([texts[:2], texts[2:]], pa.string()), "\n".join(texts).split("\n")
        pieces = [list(PIECE.finditer(line)) for line in lines]
        found, tokens = segment(column, symbols=True), tokenise(segment(column, symbols=True))
        assert found.line_words.tolist() == [0, *accumulate(map(len, pieces))]
        assert (found.kinds == SYMBOL).tolist() == [not piece[1] for line in pieces for piece in line]

        # A word has one hash, whatever its case and whatever stands around it, and no other word has that one.
        words = ["".join(c.lower() for c in piece[1]) for line in pieces for piece in line if piece[1]]
        assert [hashes.setdefault(*pair) for pair in zip(words, tokens.words, strict=True)] == tokens.words.tolist()
        assert segment(column).words.tolist() == tokens.words.tolist()

        chunks = [CHUNK.findall(line) for line in lines]
        assert tokens.counts[:, CHUNKS].tolist() == list(map(len, chunks))
        assert tokens.counts[:, WORDS].sum() == len(words) and tokens.counts[:, TOKENS].sum() == len(tokens.sizes)
        # Tokens cover every character but spaces, and none reaches over a space.
        assert {0, *accumulate(len(own) for line in chunks for own in line)} <= {0, *accumulate(tokens.sizes)}
        assert tokens.sizes.sum() == sum(len(own) for line in chunks for own in line)
    assert len(set(hashes.values())) == len(hashes)


def ranges_in(chance, text):
    """Of bytes: apart, not empty, and of whole characters."""
    places = [0, *accumulate(len(character.encode()) for character in text)]
    edges = sorted(chance.sample(places, min(len(places), chance.randrange(7))))
    return list(zip(edges[::2], edges[1::2], strict=False))


def test_spans_spare_the_lines_that_they_touch_and_follow_their_bytes_through_edits(examples):
    for chance in examples(200):
        texts, spared, edits, expected = texts_of(chance), [], [], []
        spans = [ranges_in(chance, text) for text in texts]
        column = pa.array([[{"start": a, "end": b, "kind": 1} for a, b in own] for own in spans], SPANS)
        batch = pa.table({"text": texts, "spans": column})
        for text, own, offset in zip(texts, spans, buffers(batch["text"])[1].tolist(), strict=False):
            data = text.encode()
            touched = {data.count(b"\n", 0, at) for start, end in own for at in range(start, end)}
            spared += [line in touched for line in range(text.count("\n") + 1)]
            owners = [next((span for span in own if span[0] <= at < span[1]), None) for at in range(len(data))]
            marked = list(zip(data, owners, strict=True))
            for start, end in reversed(removed := ranges_in(chance, text)):
                del marked[start:end]
            edits += [(offset + start, offset + end) for start, end in removed]
            kept = (bytes(byte for byte, owner in marked if owner == span) for span in own)
            expected.append((bytes(byte for byte, _ in marked), list(filter(None, kept))))
        assert segment(batch["text"]).spared(batch["spans"]).tolist() == spared
        starts, ends = (pa.array([edit[side] for edit in edits], pa.int64()).to_numpy() for side in (0, 1))
        rows = replace_ranges(batch, starts, ends, [b""] * len(edits)).to_pylist()
        found = [(data := row["text"].encode(), [data[s["start"] : s["end"]] for s in row["spans"]]) for row in rows]
        assert found == expected


def test_phrases_are_found_where_a_plain_search_finds_them(examples):
    for chance in examples(100):

        def some(most, chance=chance):
            return chance.choices(["a", "b", "é", "ab", "日"], k=chance.randint(1, most))

        lists, lines = [[some(3) for _ in range(3)] for _ in range(3)], [some(8) for _ in range(10)]
        found = segment(pa.array([chance.choice([" ", ", ", "-"]).join(line).upper() for line in lines]))
        bits, counts = Phrases([list(map(" ".join, own)) for own in lists]).find(found.words, found.text_words)
        for line, met, count in zip(lines, bits.tolist(), counts.tolist(), strict=True):
            starts = [{at for at in range(len(line)) for p in own if line[at : at + len(p)] == p} for own in lists]
            assert (met, count) == (sum(bool(own) << bit for bit, own in enumerate(starts)), len(starts[0]))
