import io
from itertools import count
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

from herder.core.documents import add_counts
from herder.core.files import find_files
from herder.core.recipe.reading import Extraction, Reading
from herder.pipelines.read import conform, extract_split, plan_splits, unify_schemas
from herder.pipelines.read.items import Document, Drop, Notice
from herder.pipelines.read.splits import read_split


@pytest.fixture
def extract(tmp_path_factory):
    """Plan, extract and join, as a stage does."""

    def run(*paths, limit=None, **settings):
        reading = Reading(**settings)
        splits = plan_splits(find_files([str(path) for path in paths]), reading, limit)
        folders = [tmp_path_factory.mktemp("split") for _ in splits]
        reports = [extract_split(split, reading, Extraction(), out) for split, out in zip(splits, folders, strict=True)]
        tables = [pq.read_table(folder / "text.parquet") for folder in folders]
        schema = unify_schemas([table.schema for table in tables])
        table = pa.concat_tables([conform(table, schema) for table in tables])
        return SimpleNamespace(
            splits=splits,
            folders=folders,
            table=table,
            rows=table.to_pylist(),
            drops=[row for folder in folders for row in pq.read_table(folder / "dropped.parquet").to_pylist()],
            counts=add_counts(report["counts"] for report in reports),
            damage=[line for report in reports for line in report["damage"]],
        )

    return run


@pytest.fixture
def read():
    """What the readers find, before any extractor has a say."""

    def run(path, **settings):
        reading = Reading(**settings)
        splits = [list(read_split(split, reading)) for split in plan_splits(find_files([str(path)]), reading)]
        items = [item for split in splits for item in split]
        return SimpleNamespace(
            busy_splits=sum(map(bool, splits)),
            documents=[item for item in items if isinstance(item, Document)],
            reasons=[item.reason for item in items if isinstance(item, Drop)],
            damage=[str(item) for item in items if isinstance(item, Notice)],
        )

    return run


@pytest.fixture
def capture():
    """One response record, written by warcio."""
    numbers = count()

    def write(body, headers=(), status="200 OK", **warc_headers):
        out = io.BytesIO()
        writer = WARCWriter(out, gzip=False)
        http = StatusAndHeaders(status, list({"Content-Type": "text/html", **dict(headers)}.items()), "HTTP/1.1")
        number = next(numbers)
        fields = {"WARC-Record-ID": f"<urn:page:{number}>", "WARC-Date": "2024-05-06T07:08:09Z"}
        fields |= {f"WARC-{name}": value for name, value in warc_headers.items()}
        url = f"https://example.org/{number}"
        record = writer.create_warc_record(
            url, "response", io.BytesIO(body), len(body), warc_headers_dict=fields, http_headers=http
        )
        writer.write_record(record)
        return out.getvalue()

    return write
