import json
import os
import shutil

import pytest

from herder.core.artifacts import Step, ensure, locate
from herder.core.errors import UserError
from herder.core.inputs import find_function, find_inputs, find_model
from herder.core.publish import claim, publish
from herder.core.storage import atomically
from herder.core.workspace import Workspace

STEP = Step("thing", 1, {"size": 2})


def make(draft):
    (draft.path / "result.txt").write_text("whole")
    return {"metrics": {"answer": 42}}


def refuse(draft):
    raise AssertionError("The work was done again.")


def test_work_is_done_once_and_survives_a_move(tmp_path):
    ensure(tmp_path / "here", STEP, make)
    (tmp_path / "here").rename(tmp_path / "there")
    assert ensure(tmp_path / "there", STEP, refuse).metrics == {"answer": 42}


def test_a_key_covers_version_config_and_inputs():
    others = [Step("thing", 2, {"size": 2}), Step("thing", 1, {"size": 3}), Step("thing", 1, {"size": 2}, {"a": "b"})]
    assert len({step.key for step in [STEP, *others]}) == 4


def test_a_crash_commits_nothing_and_keeps_the_scratch(tmp_path):
    def crash(draft):
        (draft.scratch / "checkpoint").write_text("half")
        (draft.path / ".partial-1-shard").write_text("torn")
        raise RuntimeError

    def resume(draft):
        assert (draft.scratch / "checkpoint").read_text() == "half"
        return make(draft)

    with pytest.raises(RuntimeError):
        ensure(tmp_path, STEP, crash)
    assert not locate(tmp_path, STEP).done
    assert sorted(os.listdir(ensure(tmp_path, STEP, resume).path)) == ["manifest.json", "result.txt"]


def test_a_damaged_artifact_is_made_again(tmp_path):
    (ensure(tmp_path, STEP, make).path / "result.txt").write_text("cut")
    assert (ensure(tmp_path, STEP, make).path / "result.txt").read_text() == "whole"


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "file").write_text("old")
    with pytest.raises(RuntimeError), atomically(tmp_path / "file") as partial:
        partial.write_text("ne")
        raise RuntimeError
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_newer_format_is_refused(tmp_path):
    path = ensure(tmp_path, STEP, make).path / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))
    with pytest.raises(UserError, match="format 99"):
        _ = locate(tmp_path, STEP).metrics


def test_a_function_is_keyed_by_its_source(tmp_path):
    found = []
    for folder, value in (("a", 1), ("b", 1), ("b", 2)):
        (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / folder / "rule.py").write_text(f"def rule(): return {value}")
        found.append(find_function(f"{tmp_path / folder / 'rule.py'}:rule"))
    assert found[0].key == found[1].key != found[2].key
    assert [function.call() for function in found] == [1, 1, 2]


def test_a_model_is_keyed_by_its_content(tmp_path):
    for name, weights in (("a", "1"), ("b", "1"), ("c", "2")):
        (tmp_path / name).mkdir()
        (tmp_path / name / "config.json").write_text("{}")
        (tmp_path / name / "model.safetensors").write_text(weights)
    assert find_model(tmp_path / "a").key == find_model(tmp_path / "b").key != find_model(tmp_path / "c").key


@pytest.mark.parametrize("name", ["notes.txt", "manifest.json", "model/weights", ".git/config"])
def test_a_folder_with_other_files_is_refused(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    with pytest.raises(UserError, match="is not herder's"):
        claim(tmp_path)
    assert (tmp_path / name).read_text() == "mine"


@pytest.fixture
def published(tmp_path):
    (tmp_path / "source").write_text("made")
    publish(tmp_path / "out", {}, {"documents/0": tmp_path / "source", "tokens/0": tmp_path / "source"})
    return tmp_path / "out"


def test_publishing_again_replaces_only_what_was_published(published, tmp_path):
    (published / "notes.txt").write_text("mine")
    publish(published, {}, {"documents/1": tmp_path / "source"})
    assert sorted(os.listdir(published)) == [".herder", "documents", "manifest.json", "notes.txt"]
    assert os.listdir(published / "documents") == ["1"]


@pytest.mark.parametrize("name", ["documents/0", "documents/extra", "model"])
def test_a_file_that_the_user_changed_or_added_is_never_overwritten(published, tmp_path, name):
    (published / name).write_text("edited by hand")
    with pytest.raises(UserError, match=name):
        publish(published, {}, {"documents/0": tmp_path / "source", "model": tmp_path / "source"})
    assert (published / name).read_text() == "edited by hand"
    assert (tmp_path / "source").read_text() == "made"


def test_a_copied_folder_is_still_ours(published, tmp_path):
    copy = shutil.copytree(published, tmp_path / "copy", copy_function=shutil.copy)
    publish(copy, {}, {"documents/1": tmp_path / "source"})
    assert os.listdir(copy / "documents") == ["1"]


def test_results_among_the_inputs_are_not_read(published, tmp_path):
    workspace = Workspace(tmp_path / "work", out=published)
    ensure(workspace.artifacts, STEP, make)
    assert [file.name for file in find_inputs(workspace, [str(tmp_path)]).files()] == ["source"]
    with pytest.raises(UserError, match="replace their own input"):
        find_inputs(workspace, [str(published)])
