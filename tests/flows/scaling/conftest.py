import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xxhash
from tokenizers import Tokenizer

from herder.cli.main import main
from herder.core.tokens import token_dtype, write_index

LETTERS = {"general": "abcdefghijklm", "code": "nopqrstuvwxyz"}


@pytest.fixture(scope="session")
def recite():
    def texts(domain, count, seed=0):
        """Each goes round its half of the alphabet."""
        chance, letters = np.random.default_rng(seed), LETTERS[domain] * 5
        return [" ".join(letters[start : start + chance.integers(20, 50)]) for start in chance.integers(13, size=count)]

    return texts


@pytest.fixture(scope="session")
def corpus(tmp_path_factory, tokenizer_folder, recite):
    folder = tmp_path_factory.mktemp("corpus") / "tokens"
    shutil.copytree(tokenizer_folder, folder / "tokenizer")
    texts = recite("general", 600) + recite("code", 600)
    documents = [own.ids for own in Tokenizer.from_file(str(folder / "tokenizer/tokenizer.json")).encode_batch(texts)]
    write_index(folder / "0.idx", np.array(list(map(len, documents))), token_dtype(400))
    np.concatenate(documents).astype("<u2").tofile(folder / "0.bin")
    columns = {"domain": ["general"] * 600 + ["code"] * 600, "lot": np.random.default_rng(0).random(1200)}
    hashes = np.array([xxhash.xxh3_64_intdigest(text.encode()) for text in texts], np.uint64)
    pq.write_table(pa.table(columns | {"hash": hashes, "text": texts}), folder / "0.parquet")
    return folder.parent


@pytest.fixture
def herder(capsys, tmp_path, monkeypatch):
    """Run a command for its JSON, and then again for people, which must train nothing."""
    monkeypatch.chdir(tmp_path)

    def run(*words, fails=None, **scaling):
        engine = ["--set=engine={device: cpu}", f"--set=scaling={json.dumps(scaling)}"]
        words = [*map(str, words), *engine[: 1 + bool(scaling)]]
        code, (out, errors) = main([*words, "--json"]), capsys.readouterr()
        assert code == (2 if fails else 0) and (fails or "") in errors, errors
        if fails:
            return None
        trained = sorted(Path().glob("*/.herder/artifacts/pretrain/*"))
        assert main(words) == 0 and sorted(Path().glob("*/.herder/artifacts/pretrain/*")) == trained
        return json.loads(out) | {"printed": capsys.readouterr().out}

    return run
