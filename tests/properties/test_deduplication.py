"""The partitioned pipeline against one loop over all pairs. Signatures are tested against datasketch elsewhere."""

from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq

from herder.core.recipe.load import load_recipe
from herder.core.recipe.schema import Engine
from herder.core.workspace import Workspace
from herder.pipelines.dedup.minhash import signatures
from herder.pipelines.stages import curate
from herder.pipelines.text.segment import segment

COMMON = """the of and to in that it was for on with as at by from this have they would there their about which when
people year good other than then look only come over think also after work first because these water house"""
WORDS = COMMON.split()
SPELLINGS = ["https://a.org/{}", "http://A.org:80/{}", "https://a.org/{}#top", "https://a.org/{}?utm_source=x"]


def crawl(chance):
    """Families of copies and edits, pages captured several times, and lines that many share."""
    rows, menu = [], [" ".join(chance.choices(WORDS, k=6)) for _ in range(12)]
    for _ in range(25):
        versions = [(chance.choices(WORDS, k=chance.randint(60, 200)), chance.choices(menu, k=2))]
        for _ in range(chance.choice([0, 1, 4, 20])):
            (words, lines), changed = chance.choice(versions), chance.choice([0, 0, 1, 4, 10, 25])
            versions.append((words[changed:] + chance.choices(WORDS, k=changed), lines))
        for words, lines in versions:
            page, year = chance.randrange(400), chance.choice([None, 2020, 2021, 2022])
            row = {"id": f"{chance.random():.12f}", "page": page, "url": chance.choice(SPELLINGS).format(page)}
            row |= {"year": year or 0, "date": year and f"{year}-01-01", "source": chance.choice("aab")}
            rows.append(row | {"text": "\n".join([lines[0], " ".join(words), "", lines[1]])})
    return chance.sample(rows, len(rows))


def similarity(one, other, config):
    """The share of hashes that agree, or 0 unless a band does and the sketch bears it out."""
    size = config.bands * config.rows
    agree = one[:size] == other[:size]
    if agree.mean() < config.threshold or not agree.reshape(config.bands, -1).all(1).any():
        return 0
    mine, theirs = one[size:].view("u1"), other[size:].view("u1")
    return agree.mean() * ((mine == theirs)[(mine | theirs) > 0].mean() >= config.threshold - 0.125)


def brute_force(rows, config):
    """Each dropped document's reason and the matches that it may name, and the text of each kept one."""
    signed = signatures(segment(pa.array([row["text"] for row in rows])), config.minhash)
    fates, pages, seen, kept = {}, {}, {}, []
    for row, own in sorted(zip(rows, signed, strict=True), key=lambda pair: (-pair[0]["year"], pair[0]["id"])):
        id, scope = row["id"], config.minhash.scope == "source" and row["source"]
        if config.url and pages.setdefault(row["page"], id) != id:
            fates[id] = "duplicate_url", {pages[row["page"]]}
        elif (first := seen.setdefault((scope, own.tobytes()), id)) != id:
            fates[id] = "duplicate", fates[first][1] if first in fates else {first}
        else:
            scores = {other["id"]: similarity(own, its, config.minhash) for other, its, where in kept if where == scope}
            if best := max(scores.values(), default=0):
                fates[id] = "near_duplicate", {other for other, score in scores.items() if score == best}
            else:
                kept.append((row, own, scope))
    lines = {row["id"]: row["text"].split("\n") for row, _, _ in kept}
    times = Counter(line for own in lines.values() for line in set(own) if line)
    texts = {
        id: "\n".join(line for line in own if times[line] <= config.lines.max_repeats) for id, own in lines.items()
    }
    return fates, texts


def test_any_crawl_cut_in_any_way_gives_what_comparing_all_pairs_gives(examples, jsonl, tmp_path, monkeypatch):
    workspace, reasons = Workspace(tmp_path / "workspace", Engine(runner="FnApiRunner")), set()
    for chance in examples(1):
        rows, parts = crawl(chance), chance.randint(1, 4)
        monkeypatch.setattr("herder.pipelines.exchange.PARTITION_BYTES", chance.choice([15_000, 40_000]))
        monkeypatch.setattr("herder.pipelines.exchange.DIRECT_READS", chance.choice([2, 10**6]))
        monkeypatch.setattr("herder.pipelines.read.writing.GROUP_ROWS", 20)
        monkeypatch.setattr("herder.pipelines.ingest.SHARD_ROWS", chance.choice([40, 80]))
        minhash = {"rows": chance.choice([4, 8]), "threshold": chance.choice([0.6, 0.75, 0.9])}
        minhash |= {"shingle": chance.choice([3, 5]), "scope": chance.choice(["global", "source"])}
        dedup = {"url": chance.random() < 0.9, "minhash": minhash, "lines": {"max_repeats": chance.randint(4, 12)}}
        inputs = [jsonl(f"{number}.jsonl", rows[number::parts]) for number in range(parts)]
        settings = {"inputs": inputs, "dedup": dedup, "heuristics": None, "quality": None, "redaction": None}
        config = load_recipe(None, [{"corpus": settings}]).corpus
        corpus, (fates, texts) = curate(workspace, config), brute_force(rows, config.dedup)

        kept, dropped = (pq.read_table(corpus.path / name).to_pylist() for name in ("documents", "dropped"))
        emptied = {id: "only_duplicate_lines" for id, text in texts.items() if not text.strip()}
        assert {row["id"]: row["reason"] for row in dropped} == {id: fate[0] for id, fate in fates.items()} | emptied
        assert all(row["duplicate_of"] in fates[row["id"]][1] for row in dropped if row["id"] in fates)
        assert {row["id"]: row["text"] for row in kept} == {id: texts[id] for id in texts.keys() - emptied.keys()}
        reasons |= {row["reason"] for row in dropped}
    assert reasons >= {"duplicate_url", "duplicate", "near_duplicate"}
