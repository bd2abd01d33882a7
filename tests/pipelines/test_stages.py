import os
from collections import Counter
from functools import partial
from pathlib import Path

import datasets
import pyarrow.parquet as pq
import pytest

from herder.core.artifacts import Draft
from herder.core.errors import UserError
from herder.core.recipe.load import load_recipe
from herder.core.recipe.schema import Engine
from herder.core.storage import file_sizes
from herder.core.workspace import Workspace
from herder.flows.planning import plan
from herder.flows.recipe import build_corpus
from herder.pipelines.jobs import Jobs
from herder.pipelines.stages import curate
from herder.pipelines.tokens.stages import make_tokenizer, tokenize


def test_the_example_crawl_gives_the_same_bytes_with_any_workers_and_runner(
    workspace, with_workers, build, sentences, tmp_path, contents
):
    def built(where):
        corpus = curate(where, recipe.corpus)
        tokens = tokenize(where, corpus, make_tokenizer(where, recipe.tokenizer, corpus))
        return corpus, contents(corpus) | contents(tokens)

    # Every optional step is on, so that each is seen to work in other processes.
    earlier = build([{"id": "earlier", "text": sentences()}]).corpus.path
    (tmp_path / "blocked.txt").write_text("https://mirror.example/3")
    steps = {"block": {"urls": str(tmp_path / "blocked.txt")}, "dedup": {"minhash": {"against": [str(earlier)]}}}
    steps |= {"quality": {"top": 0.9}, "decontamination": {"benchmarks": str(tmp_path / "part-0.jsonl")}}
    recipe = load_recipe("quickstart", [{"corpus": steps}])
    corpus, expected = built(workspace)
    assert built(with_workers)[1] == expected
    for number, engine in enumerate([Engine(workers=3), Engine(runner="FnApiRunner")]):
        with Workspace(tmp_path / str(number), engine) as other:
            assert built(other)[1] == expected
    planted = {"non_200", "not_html", "duplicate_url", "duplicate", "near_duplicate", "too_short", "few_letters"}
    assert planted | {"blocked_url", "low_quality"} <= corpus.counts["dropped"].keys()
    assert corpus.metrics["domains"].keys() == {"general", "math", "code", "multilingual"}
    opened = datasets.load_dataset(str(corpus.path / "documents"), split="train", cache_dir=tmp_path / "cache")
    assert len(opened) == corpus.counts["kept"]
    english = [row["text"] for row in opened if row["language"] == "en"]
    assert not [text for text in english if "our volunteers" in text or "We use cookies" in text]


def test_a_rebuild_scores_only_what_is_new_or_changed_and_equals_a_full_one(
    workspace, sentences, jsonl, tmp_path, contents
):
    # The footer's seventh page is in the last file, which so changes three documents of each earlier one.
    pages = [[f"{sentences()}\nAll rights are reserved." if n < 3 else sentences() for n in range(5)] for _ in range(3)]
    files = [jsonl(f"{n}.jsonl", [{"text": text} for text in own]) for n, own in enumerate(pages)]

    def made_by(inputs, *overrides, where=workspace):
        before = set(where.artifacts.glob("*/*/manifest.json"))
        corpus = curate(where, load_recipe(None, [{"corpus": {"inputs": inputs}}, *overrides]).corpus)
        made = Counter()
        for path in set(where.artifacts.glob("*/*/manifest.json")) - before:
            for table in [*path.parent.glob("scores.parquet"), *path.parent.glob("text.parquet")]:
                made[path.parts[-3]] += pq.read_metadata(table).num_rows
        return made, contents(corpus)

    assert made_by(files[:2])[0]["measures"] == 10
    made, grown = made_by(files)
    assert [made[name] for name in ("text", "languages", "fingerprints", "personal-data")] == [5] * 4
    assert made["measures"] == 11
    assert made_by(files, where=Workspace(tmp_path / "new"))[1] == grown
    assert not made_by(files, "corpus.heuristics.min_words=51", "corpus.dedup.minhash.threshold=0.8")[0]


def test_a_trial_estimates_the_whole_build(workspace, sentences, jsonl, tokenizer_folder):
    files = [jsonl(f"{n}.jsonl", [{"text": sentences(40)} for _ in range(400)]) for n in range(4)]
    settings = [{"corpus": {"inputs": files}, "tokenizer": {"name": str(tokenizer_folder)}}]
    recipe = load_recipe(None, settings)
    assert plan(recipe, workspace.root)["estimate"] is None
    build_corpus(workspace, load_recipe(None, [*settings, "corpus.limit=500"]))
    estimate = plan(recipe, workspace.root)["estimate"]
    with Workspace(workspace.root / "whole") as whole:
        corpus, tokens = build_corpus(whole, recipe)
    assert (estimate["trial_records"], estimate["documents"]) == (500, pytest.approx(corpus.counts["kept"], rel=0.02))
    assert estimate["tokens"] == pytest.approx(tokens.metrics["tokens"], rel=0.02)
    assert estimate["disk_bytes"] == pytest.approx(sum(file_sizes(whole.artifacts).values()), rel=0.3)


def test_a_job_runs_in_other_processes_and_resumes_by_shard(with_workers, tmp_path):
    def visit(folder, number):
        if (folder / f"fail-{number}").exists():
            raise UserError(f"Shard {number} is bad.")
        with (folder / f"visits-{number}").open("a") as file:
            file.write("x")
        return os.getpid()

    jobs = Jobs(with_workers, Draft(tmp_path))
    Path(tmp_path / "fail-5").touch()
    with pytest.raises(UserError, match=r"^Shard 5 is bad\.$"):
        jobs.run("visits", partial(visit, tmp_path), range(8))
    (tmp_path / "fail-5").unlink()
    assert os.getpid() not in jobs.run("visits", partial(visit, tmp_path), range(8))
    assert [(tmp_path / f"visits-{number}").read_text() for number in range(8)] == ["x"] * 8
