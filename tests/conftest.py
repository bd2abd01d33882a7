import json
import os
from pathlib import Path

import pytest

import herder.models  # noqa: F401  It turns telemetry off, before any test imports the libraries.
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
