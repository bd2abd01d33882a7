import gzip
import json
import pickle
import shutil

import pytest

from herder.core.documents import Kind
from herder.core.errors import UserError
from herder.core.files import File, find_files
from herder.core.recipe.reading import Reading
from herder.pipelines.read import plan_splits

PROSE = "The library opens at nine, and readers may borrow up to twelve books at a time. " * 4


@pytest.fixture
def inputs(tmp_path):
    folder = tmp_path / "inputs"
    (folder / "src").mkdir(parents=True)
    (folder / "a.jsonl").write_text("".join(json.dumps({"text": f"row {n}"}) + "\n" for n in range(40)))
    (folder / "notes.TXT.gz").write_bytes(gzip.compress("\ufeffcafé\r\nau lait".encode()))
    (folder / "page.html").write_text(f"<html><body><p>{PROSE}</p></body></html>")
    (folder / "src/add.py").write_text("def add(a, b):\n    return a + b\n")
    return folder


def keys(path, **settings):
    return [split.key for split in plan_splits(find_files([str(path)]), Reading(**settings))]


def test_a_folder_gives_each_kind_of_document_and_names_the_rest(inputs, extract):
    (inputs / "logo.png").write_bytes(b"\x89PNG")
    (inputs / "wide.txt").write_text("some text", encoding="utf-16")
    result = extract(inputs)
    rows = {row["id"]: row for row in result.rows}
    assert rows["notes.TXT.gz"]["text"] == "café\nau lait"
    assert rows["page.html"]["text"] == PROSE.strip()
    assert [span["kind"] for span in rows["src/add.py"]["spans"]] == [Kind.CODE]
    assert result.counts == {"read": 44, "kept": 43, "dropped": {"not_text": 1}}
    assert sorted(line.split(":")[0] for line in result.damage) == ["logo.png", "wide.txt"]
    with pytest.raises(UserError, match=r"logo.png: the name's ending"):
        extract(inputs / "page.html", inputs / "logo.png")


def test_oversized_and_cut_off_files_are_dropped_and_named(tmp_path, extract):
    (tmp_path / "big.html.gz").write_bytes(gzip.compress(b"a" * 50_000_000, 1))
    (tmp_path / "cut.txt.gz").write_bytes(gzip.compress(PROSE.encode())[:-3])
    result = extract(tmp_path)
    assert [(drop["id"], drop["reason"]) for drop in result.drops] == [
        ("big.html.gz", "oversized"),
        ("cut.txt.gz", "damaged"),
    ]
    assert len(result.damage) == 2
    assert result.table.column_names == ["id", "url", "date", "source", "text", "spans"] and not result.rows


def test_moved_inputs_give_the_same_keys_and_bytes(inputs, tmp_path, extract):
    shutil.copytree(inputs, tmp_path / "elsewhere", copy_function=shutil.copy)
    here, there = extract(inputs), extract(tmp_path / "elsewhere")
    assert [split.key for split in here.splits] == [pickle.loads(pickle.dumps(split)).key for split in there.splits]
    for ours, theirs in zip(here.folders, there.folders, strict=True):
        assert [path.read_bytes() for path in sorted(ours.iterdir())] == [
            path.read_bytes() for path in sorted(theirs.iterdir())
        ]


def test_keys_follow_content_range_and_settings(inputs):
    path = inputs / "a.jsonl"
    found = [*keys(path), *keys(path, split_bytes=300), *keys(path, text_column="body")]
    path.write_text(path.read_text().replace("row 7", "row 8"))
    found += keys(path)
    assert len(set(found)) == len(found) == 6


def test_small_files_are_grouped_and_new_ones_change_few_groups():
    files = [File(f"/pages/{n:05}.html", f"{n:05}.html", 10_000, str(n)) for n in range(30_000)]
    added = [files[5], files[9_000], files[20_000]]
    before = plan_splits([file for file in files if file not in added], Reading())
    after = plan_splits(files, Reading())
    assert [file for split in after for file in split.files] == files
    assert 30 < len(after) < 120
    assert len({split.key for split in after} - {split.key for split in before}) <= 2 * len(added)


@pytest.mark.parametrize("limit", [1, 14, 15, 40, 42, 100])
def test_a_limit_reads_the_first_records_in_all(inputs, extract, limit):
    whole, trial = extract(inputs, split_bytes=300), extract(inputs, limit=limit, split_bytes=300)
    assert trial.rows == whole.rows[:limit]
    assert [split.key for split in trial.splits[:-1]] == [split.key for split in whole.splits[: len(trial.splits) - 1]]
    assert (trial.splits[-1].key in [split.key for split in whole.splits]) == (trial.splits[-1].limit is None)
