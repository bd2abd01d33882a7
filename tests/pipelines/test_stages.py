import os
from functools import partial
from pathlib import Path

import datasets
import pytest

from herder.core.artifacts import Draft
from herder.core.errors import UserError
from herder.core.recipe.load import load_recipe
from herder.core.recipe.schema import Engine
from herder.core.workspace import Workspace
from herder.pipelines.jobs import Jobs
from herder.pipelines.stages import curate
from herder.pipelines.tokens.stages import make_tokenizer, tokenize


def test_the_example_crawl_gives_the_same_bytes_with_any_number_of_workers(workspace, tmp_path):
    recipe, results = load_recipe("quickstart"), []
    with Workspace(tmp_path, Engine(workers=1)) as alone:
        for where in (workspace, alone):
            corpus = curate(where, recipe.corpus)
            tokens = tokenize(where, corpus, make_tokenizer(where, recipe.tokenizer, corpus))
            results.append({name: path.read_bytes() for name, path in (corpus.files() | tokens.files()).items()})
    assert results[0] == results[1]
    planted = {"non_200", "not_html", "duplicate_url", "duplicate", "near_duplicate", "too_short", "few_letters"}
    assert planted <= corpus.counts["dropped"].keys()
    assert corpus.metrics["domains"].keys() == {"general", "math", "code", "multilingual"}
    opened = datasets.load_dataset(str(corpus.path / "documents"), split="train", cache_dir=tmp_path / "cache")
    assert len(opened) == corpus.counts["kept"]
    english = [row["text"] for row in opened if row["language"] == "en"]
    assert not [text for text in english if "our volunteers" in text or "We use cookies" in text]


def test_a_new_file_or_threshold_repeats_no_work_on_old_files(workspace, prose, jsonl):
    files = [jsonl(f"{n}.jsonl", [{"text": f"{n} {prose(70)}"} for _ in range(5)]) for n in range(3)]

    def made_by(inputs, *overrides):
        before = set(workspace.artifacts.glob("*/*/manifest.json"))
        curate(workspace, load_recipe(None, [{"corpus": {"inputs": inputs}}, *overrides]).corpus)
        return sorted(path.parts[-3] for path in set(workspace.artifacts.glob("*/*/manifest.json")) - before)

    per_file = ["text", "languages", "signatures", "measures", "qualities"]
    stages = ["extraction", "language", "dedup", "heuristics", "quality", "corpus"]
    assert made_by(files[:2]) == sorted(stages + 2 * per_file)
    assert made_by(files[:2]) == []
    assert made_by(files) == sorted(stages + per_file)
    assert made_by(files, "corpus.heuristics.min_words=51") == sorted(stages[3:])


def test_a_job_runs_in_other_processes_and_resumes_by_shard(workspace, tmp_path):
    def visit(folder, number):
        if (folder / f"fail-{number}").exists():
            raise UserError(f"Shard {number} is bad.")
        with (folder / f"visits-{number}").open("a") as file:
            file.write("x")
        return os.getpid()

    jobs = Jobs(workspace, Draft(tmp_path))
    Path(tmp_path / "fail-5").touch()
    with pytest.raises(UserError, match=r"^Shard 5 is bad\.$"):
        jobs.run("visits", partial(visit, tmp_path), range(8))
    (tmp_path / "fail-5").unlink()
    assert os.getpid() not in jobs.run("visits", partial(visit, tmp_path), range(8))
    assert [(tmp_path / f"visits-{number}").read_text() for number in range(8)] == ["x"] * 8
