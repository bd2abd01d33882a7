import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xxhash
from tokenizers import Regex, models, normalizers, pre_tokenizers, trainers
from tokenizers import Tokenizer as Stock
from transformers import AutoTokenizer

from herder.core.artifacts import Source
from herder.core.errors import UserError
from herder.core.recipe.load import load_recipe
from herder.core.recipe.mix import Mix, Tokenizer
from herder.core.tokens import read_index
from herder.core.workspace import Workspace
from herder.pipelines.stages import curate
from herder.pipelines.tokens.encoder import Encoder
from herder.pipelines.tokens.facets import describe
from herder.pipelines.tokens.stages import make_tokenizer, measure_tokenizer, tokenize, weigh_mix
from herder.pipelines.tokens.tokenizer import PATTERN, adopt

PIECES = [*"  \n\t\r\u00a0\u2003\u3000\u0085\x1c\u0301'.!1é日", " ", "'s", "the", "12", "e", "да", "</s>", "😀"]


@pytest.fixture
def built(build, prose):
    texts = [f"{prose()} 1234567 <|end_of_text|> naïve 日本\n\n  indented" for _ in range(6)]
    return build([{"id": str(n), "text": text} for n, text in enumerate(texts)], "corpus.heuristics=null")


def documents(tokens):
    for path in sorted((tokens.path / "tokens").glob("*.idx")):
        ids = pq.read_table(path.with_suffix(".parquet"))["id"].to_pylist()
        lengths, dtype = read_index(path)
        tokens = np.fromfile(path.with_suffix(".bin"), dtype)
        yield from zip(ids, np.split(tokens, np.cumsum(lengths)[:-1]), strict=True)


def test_shards_decode_to_the_documents_and_typed_special_tokens_stay_text(workspace, built):
    tokens = tokenize(workspace, built.corpus, make_tokenizer(workspace, Tokenizer(vocabulary=500), built.corpus))
    stock = AutoTokenizer.from_pretrained(tokens.path / "tokens" / "tokenizer")
    found = dict(documents(tokens))
    assert found.keys() == built.kept.keys()
    for id, ids in found.items():
        assert (ids[0], ids[-1]) == (stock.bos_token_id, stock.eos_token_id)
        assert stock.decode(ids.tolist(), skip_special_tokens=True) == built.kept[id]["text"]
    assert stock.tokenize("1234567") == ["123", "456", "7"]
    assert tokens.metrics["tokens"] == sum(map(len, found.values()))


def test_a_large_vocabulary_gets_wide_tokens(workspace, built, tokenizer_folder, tmp_path):
    large = Stock.from_file(str(tokenizer_folder / "tokenizer.json"))
    large.add_tokens([*(f"<{n}>" for n in range(66_000)), "naïve"])
    large.save(str(tmp_path / "large.json"))
    named = make_tokenizer(workspace, Tokenizer(name=str(tmp_path / "large.json")), built.corpus)
    assert all(
        ids.max() == large.token_to_id("naïve") for _, ids in documents(tokenize(workspace, built.corpus, named))
    )


def test_a_mix_of_what_the_corpus_lacks_is_refused(workspace, built, tokenizer_folder):
    tokens = tokenize(
        workspace, built.corpus, make_tokenizer(workspace, Tokenizer(name=str(tokenizer_folder)), built.corpus)
    )
    assert weigh_mix(workspace, Mix(), tokens.part("tokens")).metrics["weights"] == {"general": 1}
    with pytest.raises(UserError, match=r"asks for math.*of general"):
        weigh_mix(workspace, Mix(weights={"general": 3, "math": 1}), tokens.part("tokens"))


def byte_level(*before, **options):
    return pre_tokenizers.Sequence([*before, pre_tokenizers.ByteLevel(**{"add_prefix_space": False} | options)])


def adopted(tokenizer, folder):
    tokenizer.save(str(folder / "own.json"))
    adopt(Source(str(folder / "own.json"), ""), folder)
    return Encoder(folder)


@pytest.mark.parametrize(
    ("splitter", "normalizer", "by_word"),
    [
        (byte_level(), None, True),
        (byte_level(pre_tokenizers.Digits(True)), normalizers.NFC(), True),
        (byte_level(pre_tokenizers.Split(Regex(PATTERN), "isolated"), use_regex=False), None, True),
        (byte_level(use_regex=False), None, False),
        (byte_level(add_prefix_space=True), None, False),
        (byte_level(), normalizers.Strip(), False),
        (pre_tokenizers.Metaspace(), None, False),
        (pre_tokenizers.BertPreTokenizer(), normalizers.BertNormalizer(), True),
        (
            pre_tokenizers.Sequence([pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]),
            normalizers.NFKC(),
            True,
        ),
    ],
)
def test_encoding_each_word_once_gives_the_librarys_tokens(splitter, normalizer, by_word, tmp_path):
    chance, stock = random.Random(0), Stock(models.BPE())
    texts = ["", *("".join(chance.choices(PIECES, k=chance.randrange(40))) for _ in range(1500))]
    stock.pre_tokenizer, stock.normalizer = splitter, normalizer
    stock.train_from_iterator(texts, trainers.BpeTrainer(vocab_size=900, special_tokens=["<eos>"], show_progress=False))
    stock.add_tokens(["да"])
    encoder, texts = adopted(stock, tmp_path), [*texts, "a byte that it never met"]
    expected = [own.ids for own in stock.encode_batch(texts)]
    for start in (0, 700):
        tokens, lengths = encoder.encode(pa.array(texts)[start:])
        assert [own.tolist() for own in np.split(tokens, np.cumsum(lengths)[:-1])] == expected[start:]
    assert encoder.by_word == by_word


def test_a_special_token_that_is_also_a_piece_of_the_vocabulary_stays_text(tmp_path):
    stock = Stock(models.Unigram([("<unk>", 0), ("</s>", 0), *((piece, -5) for piece in "a</s>")], 0))
    stock.add_special_tokens(["<unk>", "</s>"])
    encoder = adopted(stock, tmp_path)
    assert encoder.encode(pa.array(["a</s>a"]))[0].tolist() == [2, 3, 4, 5, 6, 2] and encoder.after == [1]


def test_characters_per_token_are_reported_for_each_language(workspace, build, prose, tokenizer_folder):
    texts = {"en": prose(), "ja": "これは日本語の文章です。明日は図書館で勉強します。"}
    corpus = build([{"id": id, "text": text} for id, text in texts.items()], "corpus.heuristics=null").corpus
    tokenizer = make_tokenizer(workspace, Tokenizer(name=str(tokenizer_folder)), corpus)
    stock = Stock.from_file(str(tokenizer_folder / "tokenizer.json"))
    expected = {id: len(text) / len(stock.encode(text, add_special_tokens=False)) for id, text in texts.items()}
    for stage in (tokenize(workspace, corpus, tokenizer), measure_tokenizer(workspace, tokenizer, corpus)):
        assert stage.metrics["characters_per_token"] == pytest.approx(expected, abs=1e-3)


def test_a_grown_corpus_encodes_only_new_text_and_keeps_its_validation_documents(
    tmp_path, jsonl, prose, tokenizer_folder, monkeypatch
):
    old = [{"id": f"old {n}", "url": f"http://a.com/{n}", "date": "2020-01-01", "text": prose(200)} for n in range(30)]
    captures = [row | {"id": f"new {n}", "date": "2021-01-01", "text": prose()} for n, row in enumerate(old[:10])]
    copies = [
        {"id": f"new {n}", "url": f"http://b.com/{n}", "date": "2021-01-01", "text": old[n]["text"] + " again"}
        for n in range(10, 20)
    ]
    encoded, usual = [], Encoder.encode
    monkeypatch.setattr(Encoder, "encode", lambda own, texts: encoded.extend(texts.to_pylist()) or usual(own, texts))

    def build(name, *files):
        settings = {"inputs": list(files), "reading": {"split_bytes": 30_000}, "heuristics": None, "quality": None}
        with Workspace(tmp_path / name) as workspace:
            corpus = curate(workspace, load_recipe(None, [{"corpus": settings}]).corpus)
            tokens = tokenize(
                workspace, corpus, make_tokenizer(workspace, Tokenizer(name=str(tokenizer_folder)), corpus)
            )
        rows = [row for path in tokens.path.glob("tokens/*.parquet") for row in pq.read_table(path).to_pylist()]
        return {row["id"]: row["lot"] for row in rows}, {id: own.tolist() for id, own in documents(tokens)}

    files = jsonl("old.jsonl", old), jsonl("new.jsonl", captures + copies)
    before, _ = build("a", files[0])
    encoded.clear()
    after, tokens = build("a", *files)
    assert sorted(encoded) == sorted(row["text"] for row in captures + copies)
    assert after == {f"{'new' if n < 20 else 'old'} {n}": before[f"old {n}"] for n in range(30)}
    assert (after, tokens) == build("b", *files)


def test_a_document_with_no_family_has_the_lot_of_its_url(tmp_path):
    table = pa.table({"id": ["a", "b"], "url": ["", "u"], "family": pa.array([1 << 63, None], pa.uint64())})
    pq.write_table(table, tmp_path / "a.parquet")
    expected = [0.5, xxhash.xxh3_64_intdigest(b"u") / 2**64]
    assert describe(pq.ParquetFile(tmp_path / "a.parquet"))["lot"] == pytest.approx(expected)
