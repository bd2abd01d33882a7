import random
import shutil
from collections import Counter

import pytest
import xxhash

from herder.core.errors import UserError
from herder.core.workspace import Workspace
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
        ("http://a.org:443/", "https://a.org/", False),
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


SCRIPTS = {
    "han": "的一是不了人我在有他这中大来上国个到说们为子和你地出道也时年得就那要下以生会自着去之过家学对可她里后",
    "kana": "あいうえおかきくけこさしすせそたちつてとなにのはまもやらりるれをんがでアイスルン日本語",
    "thai": "กขคงจฉชซญดตถทนบปผพฟมยรลวสหอาเแโไ",
}


def test_near_copies_go_in_every_script_and_name_a_kept_document_that_is_like_them(build, prose):
    chance, texts = random.Random(1), {}
    for family, script in enumerate(100 * ["latin", *SCRIPTS]):
        new = prose(800).split() if script == "latin" else chance.choices(SCRIPTS[script], k=800)
        for number, changed in enumerate([0, 0, 20, 140]):
            words = new[400 : 400 + changed] + new[changed:400]
            texts[f"{family}-{number}"] = [f"{word} " for word in words] if script == "latin" else words
        assert (
            jaccard(new[:400], new[400:420] + new[20:400])
            >= 0.9
            > 0.5
            > jaccard(new[:400], new[400:540] + new[140:400])
        )
    built = build([{"id": id, "text": "".join(words)} for id, words in texts.items()], ONLY)
    assert sum(f"{family}-2" in built.fates for family in range(400)) >= 396
    assert {id for id in built.kept if id[-1] != "2"} == {f"{family}-{n}" for family in range(400) for n in (0, 3)}
    for id, (_, survivor) in built.fates.items():
        assert survivor in built.kept and jaccard(texts[id], texts[survivor]) >= 0.9


def tangle(prose):
    """Captures, copies and chains of near-copies, with shared lines."""
    chance, rows, lines = random.Random(3), [], [prose(6) for _ in range(30)]
    for _ in range(30):
        words = prose(400).split()
        for _ in range(chance.randrange(1, 16)):
            start = 12 * chance.randrange(12)
            text = " ".join(words[start : start + 200]) + f"\n{lines[start % 30]}"
            date, url = f"202{chance.randrange(3)}-01-01", f"https://a.org/{chance.randrange(1500)}"
            rows.append({"id": f"{chance.random()}", "url": url, "date": date, "text": text})
    return chance.sample(rows, len(rows))


def test_many_partitions_and_relays_give_what_one_does(build, prose, tmp_path, monkeypatch):
    rows = tangle(prose)
    whole = build(rows, ONLY)
    assert set(whole.reasons.values()) == {"duplicate_url", "duplicate", "near_duplicate"}
    assert all(reason == "duplicate_url" or match in whole.kept for reason, match in whole.fates.values())
    monkeypatch.setattr("herder.pipelines.exchange.PARTITION_BYTES", 8000)
    monkeypatch.setattr("herder.pipelines.exchange.DIRECT_READS", 2)
    monkeypatch.setattr("herder.pipelines.read.writing.GROUP_ROWS", 20)
    monkeypatch.setattr("herder.pipelines.ingest.SHARD_ROWS", 40)
    cut = build(rows, ONLY, where=Workspace(tmp_path / "cut"))
    assert len(cut.corpus.files("ledger")) > 3
    assert (cut.kept, cut.fates) == (whole.kept, whole.fates)


def test_a_survivor_keeps_the_family_of_the_oldest_that_it_replaced(build, prose):
    text = prose(300)
    versions = [
        ("first", "a", prose()),
        ("recrawl", "a", text),
        ("copy", "b", text),
        ("near", "c", f"{text} more words"),
    ]
    rows = [{"id": id, "url": url, "text": own, "date": f"202{n}-01-01"} for n, (id, url, own) in enumerate(versions)]
    built = build(rows, ONLY)
    assert {id: row["family"] for id, row in built.kept.items()} == {"near": xxhash.xxh3_64_intdigest(b"a")}
    assert built.fates["recrawl"] == ("duplicate", "near")


@pytest.mark.parametrize(("scope", "kept"), [("source", {"0", "1"}), ("input", {"0", "1", "2"})])
def test_a_scope_keeps_sources_or_inputs_apart(build, prose, scope, kept):
    text = prose(300)
    rows = [{"id": str(n), "source": "ab"[n % 2], "text": f"{text} {n}"} for n in range(6)]
    assert set(build(rows, ONLY, f"corpus.dedup.minhash.scope={scope}").kept) == kept


def test_what_an_earlier_corpus_has_is_dropped(build, prose, tmp_path):
    menu, texts = prose(100), [prose(100) for _ in range(8)]
    old = [{"id": f"old {n}", "text": f"{menu}\n{text}"} for n, text in enumerate(texts)]
    earlier = build([*old, {"id": "plain", "text": (plain := prose(300))}], ONLY)
    assert earlier.kept["old 0"]["text"] == texts[0]
    new = {"as crawled": old[0]["text"], "again": old[0]["text"], "as kept": texts[1], "near": f"{plain} and more"}
    rows = [
        {"id": id, "text": text, "date": "2030-01-01", "source": id} for id, text in (new | {"new": prose()}).items()
    ]
    expected = {"as crawled": "old 0", "again": "old 0", "as kept": "old 1", "near": "plain"}
    for scope in ("global", "source"):
        built = build(
            rows, ONLY, {"corpus": {"dedup": {"minhash": {"against": str(earlier.corpus.path), "scope": scope}}}}
        )
        assert built.fates == {id: ("earlier_duplicate", match) for id, match in expected.items()}
    shutil.copytree(earlier.corpus.path, tmp_path / "bare", ignore=shutil.ignore_patterns("ledger"))
    assert {"as kept", "near"} <= build(rows, ONLY, f"corpus.dedup.minhash.against={tmp_path / 'bare'}").fates.keys()
    with pytest.raises(UserError, match="is not a corpus that herder wrote"):
        build(rows, ONLY, f"corpus.dedup.minhash.against={tmp_path}")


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
    rows = [{"id": str(n), "text": f"{prose()}\nAll rights are reserved"} for n in range(26)]
    built = build(rows, ONLY, "corpus.dedup.lines.bucket_documents=7")
    buckets = {row["id"]: xxhash.xxh3_64_intdigest(row["id"].encode()) % 4 for row in rows}
    sparse = {id for id, bucket in buckets.items() if list(buckets.values()).count(bucket) <= 6}
    assert 0 < len(sparse) < len(rows)
    assert {id for id, row in built.kept.items() if row["text"].endswith("reserved")} == sparse
