import random
from pathlib import Path
from statistics import fmean
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from herder.core.recipe.load import load_recipe
from herder.core.storage import read_json
from herder.core.tokens import read_index, token_dtype, write_index
from herder.flows.scaling.mixes import variations
from herder.models.scaling.shards import write_pieces

SMALL = {"length": 32, "batch_tokens": 128, "peak_rate": 0.02}


def test_the_search_ranks_mixes_on_the_same_text_and_checks_the_best(herder, corpus):
    candidates = {"even <&>": {"*": 1}, "only general": {"general": 1}}
    search = {"candidates": candidates, "tokens": 3000, "size": 3000, "seeds": 2, "check": 3}
    found = herder(
        "scaling", "mix", corpus, "--out=mix", "--set=mix.weights={general: 9, code: 1}", mix=search, **SMALL
    )
    assert [own["name"] for own in found["ranking"]] == ["even <&>", "present", "only general"]
    assert all(own["loss"] == pytest.approx(fmean(own["losses"].values())) for own in found["ranking"])
    assert sorted(found["ranking"][0]["losses"]) == ["code", "general"]
    assert found["check"]["difference"] < 0 and found["check"]["size"] > 3000 and found["check"]["tokens"] > 3000
    assert load_recipe("mix/settings.yaml").mix.weights == {"*": 1}
    assert "even <&>" in ElementTree.parse("mix/mixes.svg").getroot().itertext()


def test_by_default_each_group_is_doubled_and_halved():
    found = variations({"quality=low": 0, "general": 0.5, "math": 0.25, "code": 0.25})
    assert len(found) == 6 and list(found["more math"].items())[:3] == [
        ("quality=low", 0),
        ("general", 0.4),
        ("math", 0.4),
    ]
    assert list(variations({"general": 0.5, "code": 0.5})) == ["more general", "more code"]


def test_a_search_that_cannot_be_made_is_refused_before_any_training(herder, corpus):
    search = ["scaling", "mix", corpus, "--out=mix"]
    herder(*search, "--set=mix.weights={general: 1}", fails="nothing to vary")
    herder(*search, mix={"candidates": {"sums": {"math": 1}}}, fails="scaling.mix.candidates.sums asks for math")
    herder(*search, mix={"target": {"prose": 1}}, fails="scaling.mix.target names prose")
    herder(*search, mix={"tokens": "1M"}, fails="Lower scaling.mix.tokens")
    assert not Path("mix/.herder/artifacts/pretrain").exists()


def test_the_probe_tells_text_from_its_shuffled_words(herder, corpus, recite, jsonl):
    chance, texts = random.Random(0), recite("general", 100, seed=1) + recite("code", 100, seed=1)
    held_out = [row["text"] for row in pq.read_table(corpus / "tokens/0.parquet").to_pylist() if row["lot"] < 0.01]
    texts = [text for text in texts if text not in held_out]
    jsonl("real.jsonl", [{"text": text} for text in [*texts, held_out[0]]])
    jsonl("shuffled.jsonl", [{"text": " ".join(chance.sample(own, len(own)))} for own in map(str.split, texts)])
    words = ["scaling", "probe", corpus, "--out=probe", "--candidate=shuffled.jsonl", "--candidate=real.jsonl"]
    settings = {"tokens": 12_800, "annealing_tokens": 1920, "size": 3000, "seeds": 3}
    found = herder(*words, probe=settings, confidence=0.9, **SMALL)
    real, shuffled = found["candidates"]
    assert (real["name"], real["verdict"], shuffled["verdict"]) == ("real.jsonl", "no difference", "worse")
    assert found["pairs"][0]["verdict"] == "better" and real["held_out_documents"] == 1

    runs = [read_json(path) for path in Path("probe/.herder/artifacts/pretrain").glob("*/manifest.json")]
    assert sorted(run["metrics"]["stage"] for run in runs) == ["annealing"] * 9 + ["initial"] * 3
    mixes = [
        read_json(path)["metrics"]["weights"] for path in Path("probe/.herder/artifacts/mix").glob("*/manifest.json")
    ]
    assert [own["source=herder-candidate"] for own in mixes if len(own) == 3] == pytest.approx([0.3, 0.3])
    herder(
        *words,
        probe=settings | {"annealing_tokens": "150K", "share": 0.9},
        **SMALL,
        fails="Lower scaling.probe.annealing_tokens",
    )


def test_your_own_model_is_probed_by_a_task_and_a_winner_gives_settings(herder, corpus, base, jsonl):
    jsonl("digits [1].jsonl", [{"text": "0 1 2 3 4 5 6 7 8 9 " * n} for n in range(5, 25)])
    Path("digits.txt").write_text("0 1 2 3 4 5 6 7 8 9 " * 8)
    words = ["scaling", "probe", corpus, "--out=probe", "--candidate=digits [1].jsonl", "--task=digits.txt"]
    found = herder(*words, "--model", base, probe={"annealing_tokens": 1280, "seeds": 2}, confidence=0.8, **SMALL)
    assert (found["measure"], found["candidates"][0]["verdict"], found["tokens"]) == ("nll", "better", 0)
    rebuilt = load_recipe("probe/settings.yaml")
    assert rebuilt.corpus.inputs == (str(corpus), str(Path("digits [1].jsonl").absolute()))
    assert next(iter(rebuilt.mix.annealing.items())) == ("source=digits??1].jsonl", 0.3)


def test_pieces_keep_every_token_and_their_documents_lot(tmp_path):
    np.arange(21, dtype="<u2").tofile(tmp_path / "whole.bin")
    write_index(tmp_path / "whole.idx", np.array([3, 10, 8]), token_dtype(400))
    write_pieces(tmp_path / "whole.idx", pa.table({"lot": [0.1, 0.2, 0.3]}), 4, tmp_path / "cut.idx")
    assert read_index(tmp_path / "cut.idx")[0].tolist() == [3, 4, 4, 2, 4, 4]
    assert pq.read_table(tmp_path / "cut.parquet")["lot"].to_pylist() == [0.1, 0.2, 0.2, 0.2, 0.3, 0.3]
    assert np.fromfile(tmp_path / "cut.bin", read_index(tmp_path / "cut.idx")[1]).tolist() == list(range(21))
