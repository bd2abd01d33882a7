import io
import json
import shutil
import threading
from pathlib import Path

import pytest

from herder.cli.main import main
from herder.core.artifacts import Step
from herder.core.claims import borrow, borrowed, claiming, gate
from herder.core.publish import publish
from herder.core.workspace import DryRun, Workspace
from herder.flows.garbage.sweeping import collect, survey
from herder.flows.history import RunRecord


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "herder-workspace"


@pytest.fixture
def gc(capsys):
    def run(*options):
        capsys.readouterr()
        assert main(["gc", "--json", *options]) == 0
        return json.loads(capsys.readouterr().out)

    return run


def make(workspace, name, size=10, stage="thing", fail=False, **outcome):
    def work(draft):
        (draft.path / name).write_bytes(bytes(size))
        if fail:
            raise KeyboardInterrupt
        return outcome

    return workspace.build(name, Step(stage, 1, {"name": name}), work)


def run(root, *names, recipe="weekly", out=None, **options):
    """A recipe's run, whose last step is published."""
    with claiming(root, recipe, out):
        made = [make(Workspace(root), name, **options) for name in names]
        publish(out or root / "results" / recipe, made[-1].manifest, made[-1].files(), root)
    return made


def command(root, name, out, **options):
    with Workspace(root, out=out) as workspace:
        made = make(workspace, name, **options)
        publish(workspace.out, made.manifest, made.files(), root)


def held(root):
    return {path.name for path in root.glob("artifacts/*/*/[!.]*")} - {"manifest.json"}


def sizes(folder):
    """Each file once, however many names it has."""
    return sum({path.stat().st_ino: path.stat().st_size for path in folder.rglob("*") if path.is_file()}.values())


@pytest.mark.parametrize(("typed", "left"), [(None, "ab"), ("\n", "ab"), ("", "ab"), ("y\n", "b")])
def test_it_shows_what_would_go_and_deletes_only_on_a_yes(root, capsys, monkeypatch, typed, left):
    [old], _ = run(root, "a"), run(root, "b")
    monkeypatch.setattr("sys.stdin", stdin := io.StringIO("y\n" if typed is None else typed))
    stdin.isatty = lambda: typed is not None
    assert main(["gc"]) == 0 and held(root) == set(left)
    assert f"thing/{old.key}" in capsys.readouterr().out.partition("Delete them?")[0]


def test_each_recipes_latest_run_stays_with_the_unfinished_ones_after_it(root, gc):
    with pytest.raises(KeyboardInterrupt):
        run(root, "given up", fail=True)
    run(root, "old", "shared")
    run(root, "other", recipe="daily")
    run(root, "shared", "new")
    for name in ("checkpoint", "typo"):
        with pytest.raises(KeyboardInterrupt):
            run(root, name, fail=True)
    assert len(gc("--yes")["garbage"]) == 2 and held(root) == {"shared", "other", "new", "checkpoint", "typo"}
    assert gc("--yes")["garbage"] == [] and len(list(root.glob("claims/2*.json"))) == 4


def test_an_output_keeps_its_steps_for_as_long_as_it_exists(root, gc, tmp_path):
    for version in "12":
        run(root, f"step {version}", f"version {version}", out=root / "published/weekly" / version)
    run(root, "latest")
    for name, out in (("replaced", "out"), ("here", "out"), ("deleted", "gone"), ("unmounted", "disk/out")):
        command(root, name, tmp_path / out)
    with pytest.raises(KeyboardInterrupt):
        command(root, "checkpoint", tmp_path / "not yet", fail=True)
    with Workspace(root) as workspace:
        make(workspace, "from Python")
    for folder in (root / "published/weekly/1", "gone", "disk"):
        shutil.rmtree(folder)
    assert "disk/out cannot be reached" in gc("--yes")["notices"][0]
    assert held(root) == {"step 2", "version 2", "latest", "here", "unmounted", "checkpoint", "from Python"}


def test_outputs_are_found_after_they_have_moved_with_the_workspace(tmp_path, gc):
    for name in ("old", "new"):
        command(tmp_path / "a/work", name, tmp_path / "a/out")
    (tmp_path / "a").rename("b")
    assert gc("--yes", "--workspace", "b/out")["notices"] == [] and held(tmp_path / "b/work") == {"new"}


def test_peoples_labels_and_all_outside_the_artifacts_stay(root, gc):
    run(root, "people", stage="preferences", metrics={"labelled_by": "people"})
    run(root, "rule", stage="preferences", metrics={"labelled_by": "the rule count"})
    run(root, "asked", stage="pairs")
    run(root, "new")
    for name in ("answers/people/1.jsonl", "labelling/sheet.csv", "artifacts/thing/notes.txt", "published/x/1/a"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("mine")
    gc("--yes")
    assert held(root) == {"people", "asked", "new"} and (root / "results/weekly/new").exists()
    assert sum(path.read_bytes() == b"mine" for path in root.rglob("*") if path.is_file()) == 4


def test_links_are_not_followed_and_only_bytes_that_come_back_are_counted(root, gc, tmp_path):
    (corpus := tmp_path / "corpus").mkdir()
    (corpus / "tokens").write_bytes(bytes(5000))
    linked, pair, _ = run(root, "linked", "pair", "published", size=1 << 20)
    (tmp_path / "copy").hardlink_to(linked.path / "linked")
    (linked.path / "twin").hardlink_to(pair.path / "pair")
    run(root, "new")
    before = sizes(tmp_path) - sizes(root / "claims")
    for name, target in (("folder", corpus), ("file", corpus / "tokens")):
        (pair.path / name).symlink_to(target)
    freed = gc("--yes")["bytes"] - len(str(corpus / "tokens"))
    assert freed == before - sizes(tmp_path) + sizes(root / "claims") and freed >> 20 == 2
    assert (corpus / "tokens").stat().st_size == 5000


def test_what_a_live_command_has_taken_up_since_the_list_was_shown_stays(root, tmp_path):
    _, _, lent, _ = run(root, "taken", "seen in a dry run", "lent", "unused")
    run(root, "new")
    shown = survey(root)
    borrow(lent.path / "lent")
    with Workspace(root, out=tmp_path / "out") as workspace:
        make(workspace, "taken")
        with claiming(root, "another"):
            make(DryRun(root), "seen in a dry run")
            assert (len(shown["garbage"]), len(collect(root, shown)["garbage"])) == (4, 1)
    assert held(root) == {"taken", "seen in a dry run", "lent", "new"}
    borrowed.pop(root).close(completed=False)
    assert [own["key"] for own in survey(root)["garbage"] if own["key"] == lent.key]


def test_a_command_that_starts_while_gc_deletes_waits_and_then_makes_what_has_gone(root):
    [old], workspace = run(root, "old"), Workspace(root)
    with gate(root):
        (starting := threading.Thread(target=make, args=(workspace, "old"))).start()
        starting.join(0.2)
        assert not workspace.visits
        shutil.rmtree(old.path)
    starting.join()
    assert not workspace.visits[0].cached and old.done


def test_of_an_earlier_herders_artifacts_only_those_go_that_a_run_record_supersedes(root, gc):
    for name, recorded in (("old", True), ("a single stage's", False), ("new", True)):
        with Workspace(root) as workspace:
            made = make(workspace, name)
        (made.path / "manifest.json").write_text(
            json.dumps({k: v for k, v in made.manifest.items() if k != "checksums"})
        )
        if recorded:
            with (record := RunRecord(root, "weekly")).running():
                record.note(workspace.visits[0])
    shutil.rmtree(root / "claims")
    borrow(next(root.glob("artifacts/thing/*/a single*")))
    borrowed.pop(root).close(completed=False)
    assert "an earlier herder" in gc("--yes")["notices"][0] and held(root) == {"a single stage's", "new"}


def test_a_corpus_keeps_the_caches_of_its_present_inputs_and_loses_the_others(gc, jsonl, tokenizer_folder, capsys):
    def build(*parts):
        files = [jsonl(f"{p}.jsonl", [{"id": f"{p}{n}", "text": f"Page {p * n}."} for n in range(1, 4)]) for p in parts]
        steps = [f"--set=corpus.{name}=null" for name in ("dedup", "heuristics", "quality", "redaction")]
        options = ["--set=engine.runner=FnApiRunner", "--set=corpus.language.min_score=0", "--tokenizer"]
        options += [str(tokenizer_folder), "--set=corpus.reading.split_bytes=100"]
        assert main(["corpus", *files, "--out", "out", *steps, *options]) == 0
        return capsys.readouterr().err

    def artifacts():
        return {str(path.parent).partition("artifacts/")[2] for path in Path().glob("out/.herder/*/*/*/manifest.json")}

    build("b", "cc")
    expected = artifacts()
    shutil.rmtree("out")
    build("aaa", "b")
    build("b", "cc")
    assert {"text", "languages", "token-shard", "corpus"} <= {o["stage"] for o in gc("--workspace", "out")["garbage"]}
    gc("--workspace", "out", "--yes")
    assert artifacts() == expected
    assert {line.split()[-1] for line in build("b", "cc").splitlines()} == {"cached"}
    assert main(["why", "b2", "--in", "out", "--json"]) == 0 and "Page bb." in capsys.readouterr().out
