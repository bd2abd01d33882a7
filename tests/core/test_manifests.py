import json
import os
import shutil

import pytest

from herder.core import manifests
from herder.core.artifacts import Step, ensure
from herder.core.errors import UserError
from herder.core.publish import claim, origin_of, publish

STEP = Step("thing", 1)
LARGE = manifests.REREAD_BYTES + 1


def maker(size):
    def make(draft):
        (draft.path / "shard").write_bytes(b"x" * size)
        return {}

    return make


def flip(path):
    with path.open("r+b") as file:
        file.write(b"y")


def rot(path):
    """As a disk does it: the time stays."""
    before = path.stat()
    flip(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def rewrite_manifest(folder, **changes):
    manifest = json.loads((folder / "manifest.json").read_text()) | changes
    (folder / "manifest.json").write_text(json.dumps({name: own for name, own in manifest.items() if own is not None}))


@pytest.mark.parametrize(
    ("harm", "said"),
    [
        (lambda folder: (folder / "shard").unlink(), "shard is missing"),
        (lambda folder: os.truncate(folder / "shard", 3), "shard has 3 bytes, not 10"),
        (lambda folder: rot(folder / "shard"), "shard is not as it was written"),
        (lambda folder: (folder / "manifest.json").unlink(), "manifest.json is missing"),
        (lambda folder: (folder / "manifest.json").write_bytes(bytes(300)), "manifest.json cannot be read"),
        (lambda folder: (folder / "manifest.json").write_text("[]"), "manifest.json cannot be read"),
    ],
)
def test_damage_is_named_and_mended(tmp_path, capsys, harm, said):
    harm(ensure(tmp_path, STEP, maker(10)).path)
    assert capsys.readouterr().err == ""
    assert (ensure(tmp_path, STEP, maker(10)).path / "shard").read_bytes() == b"x" * 10
    assert capsys.readouterr().err.split(None, 1) == [f"thing/{STEP.key}", f"is damaged, and is made again: {said}\n"]


def test_a_large_file_is_read_again_only_after_it_has_been_written_to(tmp_path, monkeypatch):
    artifact, digest, read = ensure(tmp_path / "artifacts", STEP, maker(LARGE)), manifests.file_digest, []
    for module in ("manifests", "publish"):
        monkeypatch.setattr(f"herder.core.{module}.file_digest", lambda path: read.append(path.name) or digest(path))
    publish(tmp_path / "out", artifact.manifest, artifact.files(), tmp_path)
    assert artifact.done and read == ["manifest.json"]
    os.utime(artifact.path / "manifest.json", (1, 1))  # As after a copy that does not keep times.
    assert artifact.done and artifact.done and read == ["manifest.json", "shard"]
    flip(artifact.path / "shard")
    assert artifact.damage == "shard is not as it was written"


def test_an_artifact_without_checksums_stays_cached(tmp_path):
    artifact = ensure(tmp_path, STEP, maker(10))
    rewrite_manifest(artifact.path, checksums=None)
    assert (ensure(tmp_path, STEP, maker(20)).path / "shard").stat().st_size == 10


def test_a_newer_format_is_refused_by_name_and_left_alone(tmp_path):
    artifact = ensure(tmp_path, STEP, maker(10))
    publish(tmp_path / "out", artifact.manifest, artifact.files())
    for folder in (artifact.path, tmp_path / "out"):
        rewrite_manifest(folder, format=2, files=None)
    with pytest.raises(UserError, match=f"thing/{STEP.key} has format 2"):
        ensure(tmp_path, STEP, maker(20))
    with pytest.raises(UserError, match="out has format 2"):
        claim(tmp_path / "out")
    assert (artifact.path / "shard").stat().st_size == 10


def test_an_output_finds_its_workspace_after_either_has_moved(tmp_path):
    artifact = ensure((root := tmp_path / "a/work") / "artifacts", STEP, maker(10))
    for out in (tmp_path / "a/out", root / "results/own"):
        publish(out, artifact.manifest, artifact.files(), root)
    assert origin_of(shutil.copytree(tmp_path / "a/out", tmp_path / "far/away/out")) == root
    assert origin_of(shutil.copytree(root, tmp_path / "copy") / "results/own") == tmp_path / "copy"
    assert origin_of((tmp_path / "a").rename(tmp_path / "b") / "out") == tmp_path / "b/work"
