import random
from collections import Counter

import pytest

from herder.pipelines.dedup.urls import normalise

ONLY = {"corpus": {"heuristics": None, "quality": None}}


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("http://Example.org:80", "https://example.org/#top", True),
        ("https://a.org/p?utm_source=x&id=1", "https://a.org/p?id=1", True),
        ("https://a.org/p?id=1", "https://a.org/p?id=2", False),
        ("https://a.org/P", "https://a.org/p", False),
        ("https://a.org/#/one", "https://a.org/#/two", False),
        ("https://a.org:8080/", "https://a.org/", False),
    ],
)
def test_urls_are_normalised_conservatively(one, other, same):
    assert (normalise(one) == normalise(other)) == same


def test_the_newest_capture_wins_and_ties_go_by_id(build, prose):
    captures = [("old", "a", "2020-01-01"), ("new", "a", "2021-01-01"), ("undated", "a", None)]
    captures += [("y", "b", "2020-01-01"), ("x", "b", "2020-01-01")]
    rows = [{"id": id, "url": f"https://{host}.org/", "date": date, "text": prose()} for id, host, date in captures]
    built = build([*rows, {"id": "no url", "text": prose()}, {"id": "nor here", "text": prose()}], ONLY)
    assert built.fates == {id: ("duplicate_url", to) for id, to in [("old", "new"), ("undated", "new"), ("y", "x")]}


def jaccard(one, other):
    a, b = ({tuple(words[n : n + 5]) for n in range(len(words) - 4)} for words in (one, other))
    return len(a & b) / len(a | b)


@pytest.mark.parametrize("script", ["latin", "han"])
def test_near_copies_go_and_name_a_kept_document_that_is_like_them(build, prose, script):
    chance, texts = random.Random(1), {}
    han = "的一是不了人我在有他这中大来上国个到说们为子和你地出道也时年得就那要下以生会自着去之过家学对可她里后"
    for family in range(40):
        words = prose(400).split() if script == "latin" else chance.choices(han, k=400)
        texts[f"{family}-0"] = words
        for number, changed in enumerate([0, 10, 10, 200], 1):
            texts[f"{family}-{number}"] = words[: 400 - changed] + words[::-1][:changed]
    built = build([{"id": id, "text": (" " if script == "latin" else "").join(w)} for id, w in texts.items()], ONLY)
    assert set(built.kept) == {f"{family}-{number}" for family in range(40) for number in (0, 4)}
    for id, (_, survivor) in built.fates.items():
        assert survivor in built.kept and jaccard(texts[id], texts[survivor]) > 0.9


def test_short_texts_are_compared_whole(build):
    rows = [{"id": str(n), "text": text} for n, text in enumerate(["a + b", "a - b", "!!!", "???", "a + b"])]
    assert build(rows, ONLY).fates == {"4": ("duplicate", "0")}


def test_lines_are_counted_exactly_by_distinct_documents(build, prose):
    chance, lines = random.Random(2), [prose(8) for _ in range(40)]
    documents = [[prose(), *chance.choices(lines, k=5), "", prose()] for _ in range(60)]
    seen = Counter(line for document in documents for line in set(document) if line)
    assert {6, 7} <= set(seen.values())
    built = build([{"id": str(n), "text": "\n".join(document)} for n, document in enumerate(documents)], ONLY)
    expected = {str(n): "\n".join(line for line in document if seen[line] <= 6) for n, document in enumerate(documents)}
    assert {id: row["text"] for id, row in built.kept.items()} == expected


def test_code_is_spared_and_copies_do_not_count(build, prose):
    code, copied = "```python\nimport os\n```", f"{prose()}\n{prose()}"
    rows = [{"id": f"code {n}", "text": f"{prose()}\n{code}\nShare this with your friends"} for n in range(8)]
    rows += [{"id": f"copy {n}", "text": copied} for n in range(8)]
    built = build([*rows, {"id": "bare", "text": "Share this with your friends"}], ONLY)
    assert built.kept["code 0"]["text"].endswith(code)
    assert built.kept["copy 0"]["text"] == copied
    assert built.reasons["bare"] == "only_duplicate_lines"


def test_lines_are_counted_within_buckets(build, prose):
    rows = [{"id": str(n), "text": f"{prose()}\nAll rights are reserved"} for n in range(12)]
    built = build(rows, ONLY, "corpus.dedup.lines.bucket_documents=2")
    assert all(row["text"].endswith("reserved") for row in built.kept.values())
