import json
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

from herder.core.inputs import find_tokens
from herder.core.recipe.load import load_recipe
from herder.core.tokens import token_dtype, write_index
from herder.core.workspace import Workspace
from herder.flows.pretrain import pretraining
from herder.pipelines.tokens.stages import weigh_mix

RAMP = [{"batch_tokens": 64, "length": 16}, {"after": 640, "batch_tokens": 128, "length": 32}]
RECIPE = {
    "engine": {"device": "cpu"},
    "mix": {"validation": 0.1},
    "pretrain": {
        "model": {"layers": 2, "width": 32, "ffn": 64, "heads": 4, "kv_heads": 2},
        "optimizer": {"peak_rate": 0.01},
        "initial": {"tokens": 4480, "ramp": RAMP},
        "long_context": {"tokens": 512, "lengths": [64, 128], "gate": {"needles": 2, "checks": 1}},
        "annealing": {"tokens": 768, "checkpoints": 3},
    },
}


class Counting:
    """A corpus of documents that count upwards, and a small recipe for it."""

    def __init__(self, folder, tokenizer, apart=0):
        self.folder, self.tokens, self.recipe = folder, folder / "tokens", folder / "recipe.yaml"
        shutil.copytree(tokenizer, self.tokens / "tokenizer")
        self.recipe.write_text(json.dumps(RECIPE))
        chance = np.random.default_rng(0)
        documents = [np.arange(start, start + chance.integers(3, 20)) for start in chance.integers(0, 20, 400)]
        write_index(self.tokens / "0.idx", np.array(list(map(len, documents))), token_dtype(400))
        columns = {"domain": ["code", "general"] * 200, "lot": chance.random(400)}
        pq.write_table(pa.table(columns), self.tokens / "0.parquet")
        tokens = np.concatenate([own + n % 2 * apart for n, own in enumerate(documents)])
        tokens.astype("<u2").tofile(self.tokens / "0.bin")

    def open(self, name, *overrides):
        recipe = load_recipe(self.recipe, overrides)
        workspace, tokens = Workspace(self.folder / name, recipe.engine), find_tokens(self.tokens)
        return workspace, recipe, tokens, weigh_mix(workspace, recipe.mix, tokens)

    def train(self, name, *overrides):
        return pretraining(*self.open(name, *overrides))

    def command(self, name, *overrides):
        folders = [f"--workspace={self.folder / name}", f"--out={self.folder / name}-out", f"--recipe={self.recipe}"]
        return ["pretrain", str(self.tokens), *folders, *(f"--set={own}" for own in overrides)]

    def checkpoints(self, name):
        return sorted((self.folder / name).glob("artifacts/pretrain/*.draft/.scratch/checkpoints/*"))


@pytest.fixture(scope="session")
def counting(tmp_path_factory, tokenizer_folder):
    return Counting(tmp_path_factory.mktemp("counting"), tokenizer_folder)


@pytest.fixture
def apart(tmp_path, tokenizer_folder):
    """Its general documents count from 100, and its code from 0."""
    return Counting(tmp_path, tokenizer_folder, 100)


@pytest.fixture(scope="session")
def whole(counting):
    """The three stages, in one process and without a break."""
    return counting.train("whole")


@pytest.fixture
def threads():
    usual = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(usual)
