import random

import pyarrow as pa
import regex

from herder.pipelines.text.cut import cut_lines
from herder.pipelines.text.segment import segment

ALPHABET = "aaAAbb0zZ@[`{/:aAbé É1ßЖж한글日本のカไทย́😀 \t\n\n.-\u00a0𠀀"
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]"
WORD = regex.compile(rf"{UNSPACED}|(?:(?!{UNSPACED})[\p{{L}}\p{{M}}\p{{N}}])+")


def same_partition(one, other):
    return len(one) == len(other) and len(set(one)) == len(set(other)) == len(set(zip(one, other, strict=True)))


def test_words_and_lines_equal_those_of_a_regular_expression():
    chance = random.Random(0)
    texts = ["".join(chance.choices(ALPHABET, k=chance.randrange(60))) for _ in range(500)]
    texts += [" ".join(text.split()[::-1]) for text in texts]
    found, texts = segment(pa.array(texts)[3:]), texts[3:]
    lines = [line for text in texts for line in text.split("\n")]
    words = [WORD.findall(line.lower()) for line in lines]
    assert (found.line_words[1:] - found.line_words[:-1]).tolist() == list(map(len, words))
    assert (found.text_lines[1:] - found.text_lines[:-1]).tolist() == [text.count("\n") + 1 for text in texts]
    assert same_partition(found.words.tolist(), [word for line in words for word in line])
    assert same_partition(found.line_hashes.tolist(), [line.strip() for line in lines])
    assert (found.shapes // 8).tolist() == [len(word) for line in words for word in line]
    assert found.line_sizes.tolist() == list(map(len, lines))
    assert (found.line_hashes == 0).tolist() == [not line.strip() for line in lines]


def test_spans_spare_their_lines_and_move_when_others_are_cut():
    texts = ["é gone\nsay x=1 now\ngone\na\nb\nend", "gone\nc"]
    spans = [
        [{"start": 12, "end": 15, "kind": 2}, {"start": 25, "end": 29, "kind": 1}],
        [{"start": 5, "end": 6, "kind": 1}],
    ]
    batch = pa.table({"text": texts, "spans": spans})
    assert segment(batch["text"]).spared(batch["spans"]).tolist() == [0, 1, 0, 1, 1, 0, 0, 1]
    cut = cut_lines(batch, pa.array([[0, 2], [0]], pa.list_(pa.int32()))).to_pylist()
    assert [row["text"] for row in cut] == ["say x=1 now\na\nb\nend", "c"]
    assert [row["text"][s["start"] : s["end"]] for row in cut for s in row["spans"]] == ["x=1", "a\nb\n", "c"]


def test_cutting_lines_equals_splitting_and_joining():
    chance = random.Random(1)
    texts = [["é" * chance.randrange(3) for _ in range(chance.randrange(1, 6))] for _ in range(500)]
    removed = [[number for number in range(len(lines)) if chance.random() < 0.5] for lines in texts]
    cut = cut_lines(pa.table({"text": list(map("\n".join, texts))}), pa.array(removed, pa.list_(pa.int32())))
    kept = ([line for n, line in enumerate(lines) if n not in gone] for lines, gone in zip(texts, removed, strict=True))
    assert cut["text"].to_pylist() == list(map("\n".join, kept))
