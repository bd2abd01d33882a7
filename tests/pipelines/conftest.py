import random
from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest

from herder.core.recipe.load import load_recipe
from herder.core.recipe.schema import Engine
from herder.core.workspace import Workspace
from herder.pipelines.stages import curate

WORDS = """the of and to in that it was for on with as at by from this have they would there their about which when
make time people year good other than then look only come over think also back after work first well even want because
these give most water house river garden morning little before through between should world school never place again"""


@pytest.fixture(scope="package")
def workspace(tmp_path_factory):
    with Workspace(tmp_path_factory.mktemp("workspace")) as workspace:
        yield workspace


@pytest.fixture(scope="package")
def with_workers(tmp_path_factory):
    with Workspace(tmp_path_factory.mktemp("workers"), Engine(workers=2)) as workspace:
        yield workspace


@pytest.fixture
def prose():
    """Make a new run of English words."""
    chance = random.Random(0)
    return lambda words=80: " ".join(chance.choices(WORDS.split(), k=words))


@pytest.fixture
def sentences(prose):
    """Make a new paragraph that passes every rule."""
    return lambda count=8: " ".join(f"{prose(9).capitalize()} of the {prose(2)}." for _ in range(count))


@pytest.fixture
def contents():
    """An artifact's files, by name."""
    return lambda artifact: {name: path.read_bytes() for name, path in artifact.files().items()}


@pytest.fixture
def build(workspace, jsonl):
    """Curate rows, dealt out to three files."""

    def run(rows, *overrides, where=workspace):
        files = [jsonl(f"part-{number}.jsonl", rows[number::3]) for number in range(min(3, len(rows)))]
        corpus = curate(where, load_recipe(None, [{"corpus": {"inputs": files}}, *overrides]).corpus)
        kept, dropped = (
            {r["id"]: r for r in pq.read_table(corpus.path / n).to_pylist()} for n in ("documents", "dropped")
        )
        assert corpus.counts["read"] == len(rows) == len(kept) + len(dropped)
        fates = {id: (row["reason"], row["duplicate_of"]) for id, row in dropped.items()}
        scores = {row["id"]: row for row in pq.read_table(corpus.path / "ledger").to_pylist()}
        reasons = {id: fate[0] for id, fate in fates.items()}
        return SimpleNamespace(corpus=corpus, kept=kept, fates=fates, reasons=reasons, scores=scores)

    return run
