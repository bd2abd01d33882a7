import json
import os
import shutil
import threading
import time
from collections import Counter
from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest
from scipy.spatial.distance import cityblock

from herder.core.batches import rows_of
from herder.core.errors import UserError
from herder.core.example import task
from herder.core.jsonl import write_jsonl
from herder.core.recipe.load import load_recipe
from herder.core.workspace import DryRun, Workspace
from herder.flows.following import as_it_stands, followed, with_shelf
from herder.flows.recipe import follow_recipe
from herder.flows.run import run_recipe
from herder.flows.versions import change
from herder.flows.versions.shelf import Shelf

LIGHT = {"heuristics": None, "quality": None, "redaction": None, "dedup": {"lines": None}}


@pytest.fixture
def weekly(tmp_path, monkeypatch, write_pages):
    """A published corpus, built as by `herder run` but with no Prefect server."""

    def run_job(job):
        with Workspace(job.root, job.recipe.engine, job.out) as workspace:
            return job.deliver(job.perform(workspace, job.offer))

    monkeypatch.setattr("herder.flows.run.run_job", run_job)
    crawl, shelf = tmp_path / "crawl", tmp_path / "web"
    usual = {"corpus": {"inputs": str(crawl), **LIGHT}, "tokenizer": {"vocabulary": 300, "special_tokens": 16}}
    usual |= {"publish": {"to": str(shelf)}, "engine": {"runner": "FnApiRunner", "settle_seconds": 0.5}}
    write_pages(crawl / "a.jsonl")
    return SimpleNamespace(
        crawl=crawl,
        shelf=shelf,
        run=lambda *changes: run_recipe(load_recipe(None, [usual, *changes]), tmp_path / "workspace", "weekly"),
        add=lambda name, *more, **named: write_pages(crawl / name, *more, **named),
        ids=lambda name="latest": set(pq.read_table(shelf / name / "documents")["id"].to_pylist()),
        versions=lambda: sorted(path.name for path in shelf.glob("v*")),
    )


def test_a_version_says_how_it_differs_from_the_last_and_keeps_its_tokenizer(weekly, monkeypatch):
    weekly.add("b.jsonl", 10)
    assert weekly.run()["version"]["change"] is None
    first = {path: path.read_bytes() for path in weekly.shelf.glob("v0001/*/*") if path.is_file()}
    (weekly.crawl / "b.jsonl").unlink()
    weekly.add("c.jsonl", 15, "de")
    shutil.rmtree(weekly.shelf.parent / "workspace")
    monkeypatch.setattr(change, "PARTITION_DOCUMENTS", 8)
    changed = weekly.run()["version"]["change"]

    old, new = weekly.ids("v0001"), weekly.ids()
    assert os.readlink(weekly.shelf / "latest") == "v0002" and len(new) == 35
    assert changed["documents"] == {"before": 30, "after": 35, "added": len(new - old), "removed": len(old - new)}
    assert changed["files"] == {"added": ["c.jsonl"], "changed": [], "removed": ["b.jsonl"]}
    languages = Counter(pq.read_table(weekly.shelf / "latest/documents")["language"].to_pylist())
    assert changed["drift"]["languages"] == pytest.approx(cityblock([1, 0], [languages["en"] / 35, 15 / 35]) / 2)
    tokenizers = {path.read_bytes() for path in weekly.shelf.glob("v*/tokens/tokenizer/tokenizer.json")}
    assert changed["same_tokenizer"] and len(tokenizers) == 1
    assert first == {path: path.read_bytes() for path in first}
    assert not weekly.run("tokenizer.vocabulary=310")["version"]["change"]["same_tokenizer"]


def test_with_nothing_new_nothing_is_built_or_published(weekly):
    weekly.run()
    made = {path: path.stat().st_mtime_ns for path in weekly.shelf.parent.glob("*/**/manifest.json")}
    os.utime(weekly.crawl / "a.jsonl")
    assert not weekly.run()["version"]["new"]
    assert made == {path: path.stat().st_mtime_ns for path in weekly.shelf.parent.glob("*/**/manifest.json")}
    assert "version" not in weekly.run("corpus.limit=15") and weekly.versions() == ["v0001"]


def test_a_shard_that_is_damaged_in_a_version_and_its_artifact_alike_is_rebuilt(weekly, monkeypatch):
    monkeypatch.setattr("herder.core.storage.LINK_BYTES", 2000)
    weekly.run()
    [shard] = weekly.shelf.glob("v0001/documents/*.parquet")
    whole = shard.read_bytes()
    assert shard.stat().st_nlink > 2
    os.truncate(shard, 100)
    assert not weekly.run()["version"]["new"] and shard.read_bytes() == whole
    assert [path.stat().st_size for path in weekly.shelf.glob("v0001/.herder/changed/*/documents/*")] == [100]


def test_a_file_that_is_being_written_waits_for_the_next_build(weekly):
    for name in ("stalled.jsonl", "growing.jsonl", "named.jsonl.part", "fresh.jsonl"):
        weekly.add(name, 5)
    os.utime(weekly.crawl / "fresh.jsonl")
    done = threading.Event()

    def grow():
        while not done.wait(0.05):
            with (weekly.crawl / "growing.jsonl").open("a") as file:
                file.write("\n")

    (writer := threading.Thread(target=grow)).start()
    try:
        with (weekly.crawl / "stalled.jsonl").open("a"):
            waiting = weekly.run()["version"]["waiting"]
    finally:
        done.set()
        writer.join()
    assert waiting == ["growing.jsonl", "named.jsonl.part", "stalled.jsonl"]
    assert {id.partition("-")[0] for id in weekly.ids()} == {"a", "fresh"}

    # A version must not lose the documents of a file that is being written again.
    with (weekly.crawl / "a.jsonl").open("w"):
        assert "a.jsonl is still being written" in weekly.run()["waiting"] and weekly.versions() == ["v0001"]
    weekly.add("a.jsonl")
    assert weekly.run()["version"]["change"]["files"]["added"] == ["growing.jsonl", "stalled.jsonl"]


def test_a_build_that_fails_a_check_is_not_published(weekly):
    weekly.run()
    weekly.add("german.jsonl", 20, "de")
    copies = [json.loads(line) for line in (weekly.crawl / "a.jsonl").read_text().splitlines()[:10]]
    write_jsonl(weekly.crawl / "copies.jsonl", [row | {"id": f"copy-{row['id']}"} for row in copies])
    for check, cause in {
        "min_tokens: 1M": "min_tokens is 1,000,000",
        "min_documents: 41": "min_documents is 41, and the build has 40",
        "max_drop_rate: 0.1": "max_drop_rate is 0.1, and the build has 0.2",
        "max_drop_rates: {dedup: 0.19}": "max_drop_rates.dedup is 0.19, and the build has 0.2",
        "languages: {EN: {min: 0.6}}": "languages.EN.min is 0.6, and the build has 0.5",
        "languages: {de: {max: 0.4}}": "languages.de.max is 0.4, and the build has 0.5",
        "max_drift: 0.3": r"max_drift \(languages\) is 0.3, and the build has 0.5",
    }.items():
        with pytest.raises(UserError, match=f"(?s)v0001 stays the latest.*{cause}"):
            weekly.run(f"publish.checks={{{check}}}")
    assert weekly.versions() == ["v0001"] and len(weekly.ids()) == 20
    passed = weekly.run("publish.checks={min_documents: 40, max_drop_rate: 0.2, max_drift: 0.5}")["version"]
    assert passed["name"] == "v0002" and all(check["passed"] for check in passed["checks"])

    for name in ("a", "german"):
        (weekly.crawl / f"{name}.jsonl").unlink()
    with pytest.raises(UserError, match=r"max_shrink is 0\.5, and the build has 0\.75"):
        weekly.run()
    assert weekly.run("publish.checks=null")["version"]["name"] == "v0003"


@pytest.mark.parametrize("place", ["herder.core.publish.remove_files", "herder.flows.versions.shelf.Shelf.make_latest"])
def test_latest_is_whole_wherever_publishing_is_cut_off(weekly, place):
    weekly.run()
    weekly.add("b.jsonl")
    with pytest.MonkeyPatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(place, lambda *_: 1 / 0)
        weekly.run()
    assert len(weekly.ids()) == 20
    assert weekly.run()["version"]["new"] and weekly.versions() == ["v0001", "v0002"] and len(weekly.ids()) == 40


def test_in_an_object_store_latest_is_a_file_that_names_the_version(weekly, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    to = f"publish.to=memory://{tmp_path.name}/web"
    weekly.run(to)
    weekly.add("b.jsonl", 5)
    assert weekly.run(to)["version"]["change"]["documents"]["added"] == 5
    from upath import UPath

    assert UPath(f"memory://{tmp_path.name}/web/latest").read_text() == "v0002\n"


def test_a_corpus_on_a_schedule_is_published_unless_the_recipe_says_not(tmp_path):
    def folder(*changes):
        publish = with_shelf(load_recipe(None, ["corpus.inputs=crawl", *changes]), tmp_path, "web").publish
        return publish and publish.to

    assert folder() is folder("schedule.cron='@daily'", "publish=null") is None
    assert folder("schedule.cron='@daily'") == folder("publish={}") == str(tmp_path / "published/web")


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("schedule.cron=61 * * * *", "minute hour day month weekday"),
        ("schedule.timezone=Berlin", '"Europe/Berlin"'),
        ("notify=team", "slack-webhook/team"),
    ],
)
def test_a_mistake_in_a_schedule_is_found_when_the_recipe_is_read(setting, message):
    with pytest.raises(UserError, match=message):
        load_recipe(None, [setting])


def test_a_follower_trains_on_the_latest_version(weekly, tmp_path):
    def planned():
        recipe = load_recipe(None, [{"follow": {"corpus": str(weekly.shelf / "latest")}, "pretrain": {}}])
        return followed(recipe.follow), follow_recipe(DryRun(tmp_path / "trainer"), recipe)

    with pytest.raises(UserError, match="no version has been published"):
        planned()
    weekly.run()
    first_key, first = planned()
    weekly.add("b.jsonl")
    weekly.run()
    key, second = planned()
    assert second.given[0].path == str(Shelf(weekly.shelf).latest().path / "tokens")
    assert key != first_key and second.model.key != first.model.key and planned()[0] == key


def test_each_batch_of_labels_is_one_more_round(tmp_path, base):
    pairs = [{"prompt": row["prompt"], "chosen": row["completion"], "rejected": "No."} for row in task.dialogs()]
    few = {"steps": 1, "batch_size": 4}
    posttrain = {"model": str(base), "skip": "sampling", "sft": few, "reward": few, "dpo": few}
    posttrain |= {"evaluation": {"prompts": 2, "max_new_tokens": 4}}
    recipe = load_recipe(None, [{"follow": {"labels": str(tmp_path / "labels")}, "posttrain": posttrain}])

    def run(name, rows):
        write_jsonl(tmp_path / "labels" / name, rows)
        with Workspace(tmp_path / "workspace") as workspace:
            return follow_recipe(workspace, recipe)

    assert followed(recipe.follow) is None
    (tmp_path / "labels").mkdir()
    assert len(run("batch-9.jsonl", pairs[:30]).post_training.rounds) == 2
    result = run("batch-10.jsonl", pairs[100:112])
    taught = rows_of([result.post_training.rounds[2].stages["preferences"]], "preferences")
    assert sorted(row["prompt"][0]["content"] for row in taught) == sorted(row["prompt"] for row in pairs[100:112])
    assert all(visit.cached for visit in result.visits if visit.title.startswith(("round 0", "round 1")))

    os.utime(tmp_path / "labels/batch-9.jsonl", (time.time() - 60,) * 2)
    hasty = recipe.model_copy(update={"engine": recipe.engine.model_copy(update={"settle_seconds": 0})})
    with (tmp_path / "labels/batch-10.jsonl").open("a"):
        assert as_it_stands(hasty, settle=True).posttrain.rounds == 1
        while_open = followed(recipe.follow)
    assert followed(recipe.follow, while_open) != while_open
