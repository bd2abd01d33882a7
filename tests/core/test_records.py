import bz2
import csv
import gzip
import io
import json
import lzma
import subprocess
import sys

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
import zstandard

from herder.core.errors import UserError
from herder.core.files import find_files
from herder.core.records import read_records

ROWS = [
    {"prompt": 'Grüße, "friend"; hello', "answer": "two\nlines"},
    {"prompt": "日本語\u2028の文", "answer": " indented"},
    {"prompt": "a|b\tc", "answer": ""},
]
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)
TEXTS = ["Hello there", "One; two", "Three; four", "Five, six", "Seven", "Eight"]
PACKERS = {"": bytes, ".gz": gzip.compress, ".xz": lzma.compress, ".zst": zstandard.compress, ".bz2": bz2.compress}


def as_csv(separator=",", **options):
    out = io.StringIO()
    csv.writer(out, delimiter=separator, **options).writerows([ROWS[0], *(row.values() for row in ROWS)])
    return out.getvalue()


@pytest.fixture
def records(tmp_path):
    def read(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return list(read_records(*find_files([str(tmp_path / name)])))

    return read


@pytest.fixture
def workbook():
    def save(**sheets):
        book, out = openpyxl.Workbook(write_only=True), io.BytesIO()
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
        book.save(out)
        return out.getvalue()

    return save


FORMS = {
    "plain.jsonl": LINES,
    "windows.JSONL": "\ufeff" + LINES.replace("\n", "\r\n\r\n").rstrip(),
    "mac.jsonl": LINES.replace("\n", "\r"),
    "lines.json": LINES,
    "array.json": json.dumps(ROWS),
    "array.jsonl": "\ufeff" + json.dumps(ROWS, indent=2, ensure_ascii=False),
    "objects.json": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "plain.csv": as_csv(),
    "excel.csv": "\ufeffsep=;\r\n" + as_csv(";") + ";\r\n\r\n",
    "title.csv": "Prompts,\r\n\r\n" + as_csv(quoting=csv.QUOTE_ALL),
    "trailing.csv": as_csv().replace("\r\n", ",\n"),
    "mac.csv": as_csv(lineterminator="\r", quoting=csv.QUOTE_ALL),
    "spaced.csv": as_csv(quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "tabs.csv": as_csv("\t"),
    "plain.tsv": as_csv("\t"),
    "converted.csv": as_csv(lineterminator="\n").replace("\n", "\r\n"),
    "joined.csv": as_csv().replace("日本語", "prompt,answer\r\n日本語"),
    "excel.txt": as_csv("\t"),
    "notepad.jsonl.txt": LINES,
    "wrapped.json": json.dumps({"version": 1, "data": ROWS}, indent=2),
    **{f"{orient}.json": pd.DataFrame(ROWS).to_json(orient=orient) for orient in ("columns", "index", "split")},
    "table.json": pd.DataFrame(ROWS).to_json(orient="table", index=False),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_way_of_saving_gives_the_same_rows(records, name):
    for ending, pack in PACKERS.items():
        assert [row for _, row in records(name + ending, pack(FORMS[name].encode()))] == ROWS


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("indexed.csv", pd.DataFrame({"text": TEXTS}).to_csv()),
        ("column.csv", pd.DataFrame({"Text Body": TEXTS}).to_csv(index=False)),
        ("titled.csv", "Texts, from March\n" + pd.DataFrame({"n": 1, "text": TEXTS}).to_csv()),
        ("list.json", json.dumps(TEXTS, indent=1)),
        ("lines.txt", "\ufeff" + "\r\n\r\n".join(TEXTS)),
    ],
)
def test_the_header_is_told_from_titles_and_from_rows(records, name, content):
    assert [[*row.values()][-1] for _, row in records(name, content)] == TEXTS


def test_a_json_file_of_one_document_stays_one_row(records):
    for row in ({"text": "a", "examples": ROWS}, {"messages": ROWS}, {"meta": {"a": 1}}):
        assert records("a.json", json.dumps(row)) == [("a.json, line 1", row)]


def test_nan_is_no_value(records):
    assert records("a.jsonl", '{"input": NaN, "n": 1.5}')[0][1] == {"input": None, "n": 1.5}


def test_excel_may_leave_empty_columns_out_of_a_block_of_rows(records):
    rows = records("a.csv", "a,b,c\n" + "1,2,\n" * 15 + "1,2\n" * 16 + "1,2,\n")
    assert [row for _, row in rows] == [{"a": "1", "b": "2", "c": ""}] * 32
    with pytest.raises(UserError, match="line 19: the header has 3 fields"):
        records("a.csv", "a,b,c\n" + "1,2,\n" * 17 + "1,2\n")


def test_a_workbook_gives_the_rows_of_its_one_table(records, workbook, monkeypatch):
    table = [["Prompts"], [], [None, *ROWS[0], "n"], *([None, *row.values(), 2.5] for row in ROWS)]
    expected = [(f"a.xlsx, row {n}", {"column_1": ""} | row | {"n": 2.5}) for n, row in enumerate(ROWS, 4)]
    assert records("a.xlsx", workbook(ReadMe=[["Hello"]], Data=table, Empty=[])) == expected
    assert records("a.xlsx", workbook(Data=[["a", "b"], ["#N/A", "x_x000D_\ny"]]))[0][1] == {"a": None, "b": "x\ny"}
    with pytest.raises(UserError, match="several sheets have rows: train, test"):
        records("a.xlsx", workbook(train=table, test=table))
    monkeypatch.setattr("herder.core.records.excel_rows.MAX_WORKBOOK_BYTES", 1000)
    with pytest.raises(UserError, match="unpacks to over"):
        records("a.xlsx", workbook(Data=table))


@pytest.mark.parametrize("write", [pq.write_table, pyarrow.feather.write_feather])
def test_columnar_files_give_their_rows(records, write):
    out = io.BytesIO()
    write(pa.Table.from_pylist(ROWS), out)
    name = "a.parquet" if write is pq.write_table else "a.arrow"
    assert records(name, out.getvalue()) == [(f"{name}, row {number}", row) for number, row in enumerate(ROWS, 1)]
    with pytest.raises(UserError, match="cut off"):
        records(name, out.getvalue()[:-30])


def test_places_are_the_lines_that_an_editor_shows(records):
    assert [place for place, _ in records("a.jsonl", "\n" + LINES)] == [f"a.jsonl, line {n}" for n in (2, 3, 4)]
    assert [place for place, _ in records("a.csv", as_csv())] == [f"a.csv, line {n}" for n in (2, 4, 5)]
    assert records("a.json", json.dumps(ROWS, indent=1))[2][0] == "a.json, row 3 (line 10)"


def test_an_array_larger_than_the_buffer_is_streamed(records):
    rows = [{"n": number, "text": "é語" * (number % 500)} for number in range(3000)]
    found = records("a.json", json.dumps(rows, indent=1, ensure_ascii=False))
    assert [row for _, row in found] == rows
    assert found[-1][0] == f"a.json, row 3000 (line {2 + 4 * 2999})"


def test_a_csv_larger_than_the_buffer_keeps_rows_that_span_lines(records):
    rows = [{"n": str(number), "text": "é語,\n" * (number % 50)} for number in range(3000)]
    out = io.StringIO()
    csv.writer(out).writerows([rows[0], *(row.values() for row in rows)])
    assert [row for _, row in records("a.csv", out.getvalue())] == rows


def test_one_column_and_unquoted_tabs_keep_their_text(records):
    assert [row["text"] for _, row in records("a.csv", 'text\na; b\nc; d\n"e, f"\n')] == ["a; b", "c; d", "e, f"]
    assert [row["q"] for _, row in records("a.tsv", 'q\tn\n"Hi" she said\t1\n"so\t2\n')] == ['"Hi" she said', '"so']


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", '{"a": 1}\n{"a": }\n', "line 2: this is not valid JSON"),
        ("a.jsonl", '{"a": 1}\n[1]\n', "line 2: a row should be an object"),
        ("a.jsonl", '{"a": "é"}'.encode("latin-1"), "line 1: the text is not UTF-8"),
        ("a.jsonl", LINES.encode("utf-16"), "line 1: the text is not UTF-8"),
        ("a.jsonl", '{"a":' * 100_000, "line 1: .*recursion limit"),
        ("a.json", '[{"a":' + "[" * 100_000, "row 1 .*nested too deeply"),
        ("a.json", '[{"a": 1},\n{"a": 2}', "row 3 .*cut off"),
        ("a.json", '[{"a": 1},\n{"a": x}]', r"row 2 \(line 2\): this is not valid JSON"),
        ("a.csv", "a,b\n1,2\n1,2,3\n", "line 3: the header has 2 fields, and this row has 3"),
        ("a.csv", 'a,b\n1,"2\n3,4\n', "lines 2 to 3: a quotation mark is not closed"),
        ("a.csv", "a,a\n1,2\n", 'line 1: two columns are named "a"'),
        ("a.csv", "a,b\n1,2\né,3\n".encode("cp1252"), "line 3: the text is not UTF-8"),
        ("a.csv", as_csv().encode("utf-16"), "line 1: the text is not UTF-8"),
        ("a.jsonl.gz", LINES, "line 1: the data is not valid .gz"),
        ("a.xlsx", "PK", "row 1: the file is cut off"),
        ("a.ods", "PK", "is not a table"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_a_bad_row_is_an_error_with_its_place(records, name, content, message):
    with pytest.raises(UserError, match=f"^{name},? {message}"):
        records(name, content)


@pytest.mark.parametrize("ending", [".gz", ".xz", ".zst", ".bz2"])
@pytest.mark.parametrize("name", ["plain.jsonl", "array.json", "plain.csv"])
def test_a_compressed_table_cut_at_any_byte_is_an_error(records, name, ending):
    packed = PACKERS[ending](FORMS[name].encode())
    for cut in range(1, len(packed)):
        with pytest.raises(UserError, match="cut off"):
            records(name + ending, packed[:cut])


@pytest.mark.parametrize(("name", "start"), [("a.jsonl", b'{"a": 1}\n'), ("a.json", b'[{"a": 1}'), ("a.csv", b"a,b\n")])
@pytest.mark.parametrize("filler", [b"\n", b" "])
def test_endless_padding_is_refused(records, name, start, filler):
    bomb = zstandard.compress(start) + zstandard.compress(filler * 10**7) * 10_000
    with pytest.raises(UserError, match=r"longer than|blank lines"):
        records(f"{name}.zst", bomb)


def test_real_files_equal_the_standard_librarys_reading(shared):
    for file in find_files([str(shared / "data/dialogs"), str(shared / "data/text/*.csv.gz")]):
        with gzip.open(file.path, "rt", encoding="utf-8", newline="") as text:
            readers = {"csv": csv.DictReader, "json": json.load, "jsonl": lambda lines: map(json.loads, lines)}
            assert [row for _, row in read_records(file)] == list(readers[file.name.split(".")[-2]](text))


def test_importing_the_readers_loads_nothing_heavy():
    code = "import sys, herder.core.records; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"pyarrow", "numpy", "openpyxl", "fsspec", "requests", "datasets", "huggingface_hub"} & set(loaded)
