import pytest

from herder.core.files import find_files
from herder.core.jsonl import read_jsonl
from herder.core.recipe.classifiers import Examples
from herder.models.classifier.examples import FILE, from_files


@pytest.mark.parametrize(
    ("column", "cells", "expected"),
    [
        ("Score", ["2,5", "1", "n/a", "#DIV/0!", ""], [2.5, 1, None, None, None]),
        ("label", ["Good", "good", "good", "GOOD ", "bad"], ["good"] * 4 + ["bad"]),
        ("label", ["1", "1.0", "0.0", "nan", "none"], ["1", "1", "0", None, "none"]),
        ("label", ["caf\u00e9", "cafe\u0301", "tea"], ["caf\u00e9", "caf\u00e9", "tea"]),
    ],
)
def test_labels_are_read_as_spreadsheets_write_them(column, cells, expected, tmp_path):
    (folder := tmp_path / "labels").mkdir()
    (folder / "README.md").write_text("A downloaded data set.")
    rows = [f"text {number};{cell}" for number, cell in enumerate(cells * 5)]
    (folder / "labels.csv").write_text("\n".join([f"text;{column}", *rows]), encoding="utf-8")
    counts = from_files(find_files([str(folder)]), Examples(), None, tmp_path)["counts"]
    found = {row["text"]: row["target"] for row in read_jsonl(tmp_path / FILE)}
    assert [found.get(f"text {number}") for number in range(len(cells))] == expected
    assert counts["dropped"].get("no_label", 0) == 5 * expected.count(None)
