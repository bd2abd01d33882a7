"""Damage under a corpus, and commands that meet in one workspace."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from herder.cli.main import main
from herder.core.artifacts import describe

MAKER = """
import sys
from herder.core.artifacts import Step
from herder.core.workspace import Workspace
from herder.core.publish import publish

def work(draft):
    with (draft.path / "makers").open("a") as file:
        print(sys.argv[1], file=file)
    print("making", flush=True)
    sys.stdin.read()
    return {}

def numbered(number):
    def work(draft):
        for part in range(10):
            (draft.path / f"{number}-{part}").write_text(str(number))
        return {}
    return workspace.build("numbered", Step("numbered", 1, {"number": number}), work)

with Workspace("work") as workspace:
    print("started", flush=True)
    workspace.build("thing", Step("thing", 1), work)
    for number in range(int(sys.argv[2])):
        publish(workspace.root / "results/both", (made := numbered(number)).manifest, made.files(), workspace.root)
"""


@pytest.fixture
def maker(tmp_path):
    def start(name, outputs=0):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        process = subprocess.Popen([sys.executable, "-c", MAKER, name, str(outputs)], cwd=tmp_path, **pipes)
        assert process.stdout.readline() == "started\n"
        return process

    return start


def test_two_commands_make_each_artifact_once_and_publish_in_turn(maker, tmp_path):
    first = maker("first", 30)
    assert first.stdout.readline() == "making\n"
    second = maker("second", 30)
    for process in (first, second):
        errors = process.communicate()[1]
        assert process.returncode == 0 and "damaged" not in errors, errors
    assert [path.read_text() for path in tmp_path.glob("work/artifacts/thing/*/makers")] == ["first\n"]
    assert {path.name for path in tmp_path.glob("work/results/both/[0-9]*")} == {f"29-{part}" for part in range(10)}


def test_a_dead_commands_lock_does_not_block_one_that_waits_for_it(maker, tmp_path):
    first = maker("first")
    assert first.stdout.readline() == "making\n"
    second = maker("second")
    first.kill()
    first.communicate()
    assert second.communicate(timeout=60)[0] == "making\n" and second.returncode == 0
    assert [path.read_text() for path in tmp_path.glob("work/artifacts/thing/*/makers")] == ["first\nsecond\n"]


@pytest.fixture
def dedup(tmp_path, capsys, monkeypatch):
    """Run the command. Return what it said on stderr, and the files of its output."""
    monkeypatch.chdir(tmp_path)
    for part in "ab":
        rows = [{"id": f"{part}{n}", "text": f"Page {n % 4} tells of river {n % 4}."} for n in range(6)]
        Path(f"{part}.jsonl").write_text("\n".join(map(json.dumps, rows)))

    def run(out="out", workspace="work", status=0):
        options = ["--out", out, "--workspace", workspace, "--set=engine.runner=FnApiRunner"]
        assert main(["dedup", "a.jsonl", "b.jsonl", *options, "--set=corpus.reading.split_bytes=100"]) == status
        return capsys.readouterr().err, {str(p.relative_to(out)): p.read_bytes() for p in Path(out).glob("*/*.parquet")}

    return run


def test_a_damaged_or_missing_shard_is_noticed_and_rebuilt(dedup):
    _, expected = dedup()
    first, second, *_ = texts = sorted(Path("work").glob("artifacts/text/*/text.parquet"))
    whole = [path.read_bytes() for path in texts]
    first.write_bytes(whole[0][::-1])
    shutil.rmtree(second.parent)
    next(Path("work").glob("artifacts/corpus/*/documents/00000.parquet")).unlink()
    os.truncate(next(Path("work").glob("artifacts/languages/*/scores.parquet")), 10)
    shutil.rmtree("work/artifacts/language")
    Path("out/documents/00001.parquet").unlink()
    said, found = dedup()
    assert found == expected and [path.read_bytes() for path in texts] == whole
    for damage in ("in text/", "text.parquet is not as it was written", "00000.parquet is missing", "has 10 bytes"):
        assert damage in said
    assert {line.split()[-1] for line in dedup()[0].splitlines()} == {"cached"}


def test_a_shard_that_is_lost_from_a_draft_is_made_again(dedup, monkeypatch):
    def interrupt(draft, step, *rest):
        if step.stage == "dedup":
            (draft.path / "ledger/00001.parquet").unlink()
            raise KeyboardInterrupt
        describe(draft, step, *rest)

    with monkeypatch.context() as patch:
        patch.setattr("herder.core.artifacts.describe", interrupt)
        dedup(status=130)
    said, found = dedup()
    assert "1 part(s) are damaged" in said and found == dedup("other", "unbroken")[1]


def test_a_moved_workspace_is_cached_and_still_has_the_text(dedup, capsys):
    _, expected = dedup("project/out", "project/work")
    Path("project").rename("moved")
    assert main(["why", "a1", "--in", "moved/out", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["pages"][0]["text"] == "Page 1 tells of river 1."
    said, found = dedup("moved/out", "moved/work")
    assert found == expected and {line.split()[-1] for line in said.splitlines()} == {"cached"}
