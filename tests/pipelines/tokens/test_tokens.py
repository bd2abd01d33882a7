import numpy as np
import pyarrow.parquet as pq
import pytest
from tokenizers import Tokenizer as Stock
from transformers import AutoTokenizer

from herder.core.errors import UserError
from herder.core.recipe.mix import Mix, Tokenizer
from herder.core.tokens import read_index, read_tokens
from herder.pipelines.tokens.stages import make_tokenizer, tokenize, weigh_mix


@pytest.fixture
def built(build, prose):
    texts = [f"{prose()} 1234567 <|end_of_text|> naïve 日本\n\n  indented" for _ in range(6)]
    return build([{"id": str(n), "text": text} for n, text in enumerate(texts)])


def documents(tokens):
    for path in sorted((tokens.path / "tokens").glob("*.idx")):
        ids = pq.read_table(path.with_suffix(".parquet"))["id"].to_pylist()
        yield from zip(ids, np.split(read_tokens(path), np.cumsum(read_index(path)[0])[:-1]), strict=True)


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
