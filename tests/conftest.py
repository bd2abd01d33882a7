import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

import herder.models
from herder.cli.main import main
from herder.core.chat import BEGIN, END
from herder.core.example import task
from herder.core.recipe.mix import Tokenizer

SHARED = Path(__file__).resolve().parents[2] / "shared"
# `datasets` reports each load to its makers otherwise.
os.environ["HF_UPDATE_DOWNLOAD_COUNTS"] = "0"


@pytest.fixture(scope="session")
def shared():
    """The folder of real data beside the checkout."""
    if not (SHARED / "data").is_dir():
        pytest.skip("needs the real data in ../shared")
    return SHARED


@pytest.fixture
def herder(capsys, tmp_path, monkeypatch):
    """Run a command in a folder of its own, and return its JSON."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, fails=None):
        code = main([*map(str, arguments), "--json"])
        out, errors = capsys.readouterr()
        if fails:
            assert (code, out) == (2, "") and fails in errors.splitlines()[-1] and "Traceback" not in errors
            return None
        assert code == 0, errors
        # The same again is cached, and prints for people.
        if arguments[0] != "init":
            assert main(list(map(str, arguments))) == 0 and capsys.readouterr().out
        return json.loads(out)

    return run


@pytest.fixture
def jsonl(tmp_path):
    def write(name, rows):
        (tmp_path / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
        return str(tmp_path / name)

    return write


@pytest.fixture(scope="session")
def tokenizer_folder(tmp_path_factory):
    import pyarrow as pa
    import pyarrow.parquet as pq

    from herder.pipelines.tokens.tokenizer import train

    folder = tmp_path_factory.mktemp("tokenizer")
    texts = [f"user assistant {row['prompt']}\n\n{row['completion']}" for row in task.dialogs()]
    pq.write_table(pa.table({"id": texts, "text": texts}), folder / "texts.parquet")
    train(folder, 1, Tokenizer(vocabulary=400, special_tokens=16), folder / "tokenizer")
    return folder / "tokenizer"


@pytest.fixture(scope="session")
def make_base(tokenizer_folder, tmp_path_factory):
    """Save a tiny base model with random weights, large enough that attention matters."""
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

    def make(family="llama", **settings):
        folder, tokenizer = tmp_path_factory.mktemp(family), AutoTokenizer.from_pretrained(tokenizer_folder)
        begin, end = tokenizer.convert_tokens_to_ids([BEGIN, END])
        shape = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 4, "num_key_value_heads": 2}
        shape |= {"num_hidden_layers": 2, "vocab_size": len(tokenizer), "max_position_embeddings": 256}
        config = AutoConfig.for_model(
            family, **shape | settings, initializer_range=0.2, bos_token_id=begin, eos_token_id=end
        )
        torch.manual_seed(0)
        AutoModelForCausalLM.from_config(config).save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        return folder

    return make


@pytest.fixture(scope="session")
def base(make_base):
    return make_base()


@pytest.fixture(scope="session")
def make_encoder(tokenizer_folder, tmp_path_factory):
    """Save a tiny encoder with random weights, of one of transformers' `Auto` kinds."""
    import torch
    from transformers import AutoConfig, AutoTokenizer

    def make(kind, family, **settings):
        folder, tokenizer = tmp_path_factory.mktemp(family), AutoTokenizer.from_pretrained(tokenizer_folder)
        shape = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 4, "num_hidden_layers": 2}
        shape |= {
            "vocab_size": len(tokenizer),
            "max_position_embeddings": 80,
            "initializer_range": 0.2,
            "pad_token_id": 1,
        }
        torch.manual_seed(0)
        kind.from_config(AutoConfig.for_model(family, **shape | settings)).save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        return folder

    return make


@pytest.fixture
def model_server(monkeypatch):
    """Start a server that answers by a function of the request. Return its URL, and the requests it saw."""
    monkeypatch.setattr("herder.core.client.FIRST_DELAY", 0.001)
    running = []

    def start(answer):
        seen = []

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                seen.append(body | {"path": self.path, "key": self.headers["Authorization"]})
                status, value = answer(body)
                self.send_response(status)
                self.end_headers()
                self.wfile.write(json.dumps(value).encode())

            def log_message(self, *_):
                pass

        running.append(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=running[-1].serve_forever, args=[0.01], daemon=True).start()
        return f"http://127.0.0.1:{running[-1].server_port}/v1/", seen

    yield start
    for one in running:
        one.shutdown()
        one.server_close()
