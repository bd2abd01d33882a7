from herder.core.artifacts import Artifact
from herder.core.jsonl import write_jsonl
from herder.core.labels.desk import PAGE, Desk
from herder.core.labels.pairs import Label, blind_pair
from herder.core.workspace import Workspace
from herder.flows.posttrain.preferences import Waiting


def test_a_waiting_round_reads_again_only_when_a_label_or_its_sheet_has_changed(tmp_path, monkeypatch):
    pairs = [blind_pair({"prompt": [{"role": "user", "content": asked}]}, "x", "y") for asked in "12"]
    write_jsonl(tmp_path / "pairs.jsonl", pairs)
    waiting = Waiting(Workspace(tmp_path), desk := Desk(tmp_path), Artifact(tmp_path, ""), "round 1")
    assert waiting().startswith("0 of 2") and waiting().startswith("0 of 2")
    with monkeypatch.context() as patch:
        patch.delattr(Desk, "labels")
        assert waiting().startswith("0 of 2")
    with desk.recording(PAGE) as record:
        record(pairs[0]["id"], Label("a"))
    assert waiting().startswith("1 of 2")
    waiting.sheet.write_text(f"id,choice\n{pairs[1]['id']},b\n")
    waiting()
    assert waiting() is None
