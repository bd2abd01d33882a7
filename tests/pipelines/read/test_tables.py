import gzip
import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from herder.core.documents import Kind
from herder.core.errors import UserError
from herder.pipelines.read import conform, unify_schemas, writing


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def test_a_workbook_and_pandas_json_give_their_documents(extract, tmp_path):
    frame = pd.DataFrame({"id": ["a", "b"], "Text": ["One,\ntwo", "Three"], "n": [1, 2]})
    frame.assign(date=pd.Timestamp("2024-03-15")).to_excel(tmp_path / "a.xlsx", index=False)
    frame.assign(date="2024-03-15").to_json(tmp_path / "a.json")
    for name in ("a.xlsx", "a.json"):
        found = [(row["id"], row["text"], row["n"], row["date"].day) for row in extract(tmp_path / name).rows]
        assert found == [("a", "One,\ntwo", 1, 15), ("b", "Three", 2, 15)]


def test_own_columns_are_filled_and_others_pass_through(tmp_path, extract):
    rows = [
        {"Body": "one\r\ntwo", "link": "u", "id": 7, "date": "2024-01-02T03:04:05.6+01:00", "source": "s", "text": "t"},
        {"Body": "three", "date": "01/02/2024", "meta": {"tags": ["a"]}, "spans": 3},
    ]
    result = extract(write_rows(tmp_path / "a.jsonl", rows), text_column="body", url_column="link")
    first, second = ({name: value for name, value in row.items() if value} for row in result.rows)
    when = datetime(2024, 1, 2, 2, 4, 5, tzinfo=UTC)
    assert first == {"id": "7", "url": "u", "date": when, "source": "s", "text": "one\ntwo", "input_text": "t"}
    assert second == {
        "id": f"a.jsonl#{len(json.dumps(rows[0])) + 1}",
        "source": "a.jsonl",
        "text": "three",
        "meta": {"tags": ["a"]},
        "input_spans": 3,
        "input_date": "01/02/2024",
    }
    assert result.damage[0].startswith("a.jsonl, line 2: the date is not written like")
    assert result.table.schema.field("date").type == pa.timestamp("s", "UTC")


def test_bad_rows_are_counted_and_named(tmp_path, extract):
    lines = [
        '{"text": "a"}',
        "{oops",
        "{oops",
        '{"text": 3}',
        '{"text": " "}',
        '{"text": "long text"}',
        '{"text": "b"}',
    ]
    (tmp_path / "a.jsonl").write_text("\n".join(lines))
    result = extract(tmp_path, max_text_bytes=5)
    assert [row["text"] for row in result.rows] == ["a", "b"]
    assert result.counts == {"read": 7, "kept": 2, "dropped": {"bad_row": 3, "empty": 1, "oversized": 1}}
    assert result.damage[0].startswith("a.jsonl, line 2: this is not valid JSON") and "(2 times)" in result.damage[0]
    assert result.damage[1] == 'a.jsonl, line 4: "text" should be text, not int.'


def test_a_missing_text_column_is_an_error_only_in_a_file_that_was_named(tmp_path, extract):
    path = write_rows(tmp_path / "package.json", [{"name": "x", "content": "y"}])
    with pytest.raises(UserError, match=r'package.json, line 1: "text" is missing. This row has: name, content'):
        extract(path)
    assert extract(tmp_path).counts["dropped"] == {"bad_row": 1}


def test_a_cut_off_table_gives_its_whole_rows(tmp_path, extract):
    rows = [{"text": f"row {number}"} for number in range(2000)]
    packed = gzip.compress(write_rows(tmp_path / "a.jsonl", rows).read_bytes())
    (tmp_path / "a.jsonl.gz").write_bytes(packed[: len(packed) // 2])
    result = extract(tmp_path / "a.jsonl.gz")
    kept = len(result.rows)
    assert kept > 500 and [row["text"] for row in result.rows] == [row["text"] for row in rows[:kept]]
    assert result.damage == [f"a.jsonl.gz, line {kept + 1}: the file is cut off."]


@pytest.mark.parametrize(("name", "shared_out"), [("a.jsonl", True), ("a.parquet", True), ("a.json", False)])
def test_rows_and_ids_do_not_depend_on_the_splits(tmp_path, extract, name, shared_out):
    rows = [{"text": f"row {number} " * (number % 9 + 1), "n": number} for number in range(150)]
    path = write_rows(tmp_path / name, rows)
    if name == "a.parquet":
        pq.write_table(pa.Table.from_pylist(rows), path, row_group_size=20)
    elif name == "a.json":
        path.write_text(json.dumps(rows, indent=1))
    whole, parts = extract(path), extract(path, split_bytes=700)
    assert [{"text": row["text"], "n": row["n"]} for row in whole.rows] == rows
    assert (parts.rows, parts.damage) == (whole.rows, [])
    assert len({row["id"] for row in whole.rows}) == len(rows)
    assert (sum(pq.read_metadata(out / "text.parquet").num_rows > 0 for out in parts.folders) > 3) == shared_out


def test_a_split_may_begin_at_any_byte_of_a_line(tmp_path, read):
    texts = ["a", "bb", "c" * 30, "d"]
    path = write_rows(tmp_path / "a.jsonl", [{"text": text} for text in texts])
    for split_bytes in range(1, 30):
        assert [document.content for document in read(path, split_bytes=split_bytes).documents] == texts


def test_row_groups_are_bounded_and_types_may_change_between_them(tmp_path, extract, monkeypatch):
    monkeypatch.setattr(writing, "GROUP_BYTES", 1100)
    rows = [{"text": "x" * 300, "a": n, "b": n, "c": None, "m": {"p": n}} for n in range(6)]
    rows += [{"text": "y" * 300, "a": 0.5, "b": "word", "c": [True], "m": {"q": "r"}, "late": 2**70}]
    result = extract(write_rows(tmp_path / "a.jsonl", rows))
    file = pq.ParquetFile(result.folders[0] / "text.parquet")
    assert [file.metadata.row_group(index).num_rows for index in range(file.num_row_groups)] == [3, 3, 1]
    assert result.table.select(["a", "b", "c", "m", "late"]).to_pylist()[-2:] == [
        {"a": 5.0, "b": "5", "c": None, "m": {"p": 5, "q": None}, "late": None},
        {"a": 0.5, "b": "word", "c": [True], "m": {"p": None, "q": "r"}, "late": str(2**70)},
    ]
    assert sorted(path.name for path in result.folders[0].iterdir()) == ["dropped.parquet", "text.parquet"]


def test_datasets_opens_inputs_whose_columns_conflict(tmp_path, extract, monkeypatch):
    from datasets import config, load_dataset

    monkeypatch.setattr(config, "HF_HUB_OFFLINE", True)
    inputs = tmp_path / "in"
    inputs.mkdir()
    counts = {f"word{number}": number for number in range(500)}
    write_rows(inputs / "a.jsonl", [{"text": "a", "x": True, "day": 1, "counts": counts, "m": {}, "v": []}])
    write_rows(inputs / "b.jsonl", [{"text": "b", "x": 1.5, "m": {"k": 1}}, {"text": "c", "x": [1]}])
    typed = {
        "text": ["d", "e"],
        "date": ["soon", "2020-02-03"],
        "day": [date(2020, 1, 2), None],
        "price": [Decimal("1.50"), None],
        "blob": [b"\xff", None],
        "kind": pa.array(["p", "q"]).dictionary_encode(),
        "pairs": pa.array([[("k", 1)], None], pa.map_(pa.string(), pa.int8())),
        "v": pa.array([[1, 2], [3, 4]], pa.list_(pa.float32(), 2)),
    }
    pq.write_table(pa.table(typed), inputs / "c.parquet")
    pq.write_table(extract(inputs).table, tmp_path / "out.parquet")
    data = load_dataset("parquet", data_files=str(tmp_path / "out.parquet"), cache_dir=tmp_path / "cache")["train"]
    assert data["x"] == ["true", "1.5", "[1]", None, None]
    assert json.loads(data[0]["counts"]) == counts
    assert data["m"][:2] == ["{}", '{"k":1}']
    assert data["day"] == ["1", None, None, "2020-01-02", None]
    assert data["v"] == [[], None, None, [1, 2], [3, 4]]
    row = data[3]
    assert (row["price"], row["blob"], row["kind"], row["pairs"]) == (Decimal("1.50"), b"\xff", "p", '[["k",1]]')
    assert (row["input_date"], data[4]["date"].year) == ("soon", 2020)


def test_any_two_columns_can_be_joined():
    columns = [
        *map(pa.array, [[None], [1], [0.5], ["a"], [True], [b"a"], [[]], [[1]], [["a"]], [[None]], [Decimal("1.5")]]),
        *map(pa.array, [[{"a": 1}], [{"b": [1], "a": 0.5}], [{"a": None}], [[{"a": 1}]], [[{"b": "c"}]]]),
        *map(pa.array, [[datetime(2020, 1, 1)], [datetime(2020, 1, 1, tzinfo=UTC)], [date(2020, 1, 1)]]),
        pa.array([2**63], pa.uint64()),
        pa.array([[1]], pa.large_list(pa.int8())),
        pa.array(["a"], pa.string_view()),
        pa.array(["a"]).dictionary_encode(),
        pa.array([b"0123456789abcdef"], pa.uuid()),
        pa.array(["{}"], pa.json_()),
    ]
    for left in columns:
        for right in columns:
            tables = [pa.table({"x": left}), pa.table({"x": right})]
            schema = unify_schemas([table.schema for table in tables])
            joined = pa.concat_tables([conform(table, schema) for table in tables])
            joined.validate(full=True)
            assert joined["x"].null_count == left.null_count + right.null_count, (left.type, right.type)


def test_parquet_dates_keep_their_moment_and_impossible_ones_are_passed_on(tmp_path, extract):
    dates = pa.array([86_400_000, 10**15, None], pa.timestamp("ms", "Asia/Tokyo"))
    pq.write_table(pa.table({"text": ["a", "b", "c"], "date": dates}), tmp_path / "a.parquet")
    rows = extract(tmp_path).rows
    assert [row["date"] for row in rows] == [datetime(1970, 1, 2, tzinfo=UTC), None, None]
    assert [row["input_date"] is None for row in rows] == [True, False, True]
    with pytest.raises(UserError, match=r'row 1: "body" is missing\. This row has: text, date'):
        extract(tmp_path / "a.parquet", text_column="body")


def test_a_saved_dataset_gives_its_training_rows_once(tmp_path, extract):
    from datasets import Dataset, DatasetDict, load_from_disk

    parts = {"train": Dataset.from_dict({"text": ["a", "b"], "n": [1, 2]}), "test": Dataset.from_dict({"text": ["c"]})}
    DatasetDict(parts).save_to_disk(tmp_path / "set")
    load_from_disk(tmp_path / "set")["train"].map(lambda row: {"n": 0})
    assert list((tmp_path / "set/train").glob("cache-*.arrow"))
    result = extract(tmp_path / "set")
    assert ([(row["text"], row["n"]) for row in result.rows], result.damage) == ([("a", 1), ("b", 2)], [])


def test_a_damaged_row_group_costs_only_its_rows(tmp_path, extract):
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"text": ["first", "second", "third"]}), path, row_group_size=1, write_page_checksum=True)
    path.write_bytes(path.read_bytes().replace(b"second", b"sec0nd"))
    result = extract(path)
    assert [row["text"] for row in result.rows] == ["first", "third"]
    assert result.damage[0].startswith("a.parquet, rows 2 to 2: they are damaged")


def test_rows_get_spans(tmp_path, extract):
    text = "Größe first:\n\n```python\nx = 1\n```\n\nThat is all."
    [row] = extract(write_rows(tmp_path / "a.jsonl", [{"text": text}])).rows
    [span] = row["spans"]
    assert span["kind"] == Kind.CODE and b"x = 1" in text.encode()[span["start"] : span["end"]]
