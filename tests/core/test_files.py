import gzip
import json
import os
import random
import subprocess
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pytest

from herder.core.errors import UserError
from herder.core.files import access, find_files, listings, open_file, remote
from herder.core.records import read_records

DATA = random.Random(0).randbytes(700_000)


def fill(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)


def names(*patterns):
    return [file.name for file in find_files([str(pattern) for pattern in patterns])]


def content(file):
    with open_file(file) as stream:
        return stream.read()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, path = self.server, unquote(urlsplit(self.path).path)
        server.requests.append((path, self.headers["Range"]))
        fault = server.faults.pop(0) if server.faults else None
        if fault == "hang up":
            return
        if isinstance(fault, int) or path not in server.files:
            self.send_response(fault or 404)
            self.send_header("X-Error-Code", "EntryNotFound")
            self.end_headers()
            return
        whole = body = server.files[path]
        if ranged := server.ranges and self.headers["Range"]:
            first, last = ranged.removeprefix("bytes=").split("-")
            body = whole[int(first) : int(last or len(whole)) + 1]
        self.send_response(206 if ranged else 200)
        if ranged:
            self.send_header("Content-Range", f"bytes {first}-{int(first) + len(body) - 1}/{len(whole)}")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", f'"{hash(whole)}"')
        for header in server.headers.items():
            self.send_header(*header)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[: len(body) // 3] if fault == "drop" else body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    """Serves `files` on loopback, after one fault of `faults` for each request."""
    monkeypatch.setattr(remote, "FIRST_DELAY", 0)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.faults, server.requests, server.ranges = {"/a.warc": DATA}, [], [], True
        server.url, server.headers = f"http://127.0.0.1:{server.server_port}", {}
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_folders_and_globs_are_sorted_without_hidden_files_or_repeats(tmp_path):
    folder = tmp_path / "crawl [2024]"
    fill(folder, dict.fromkeys(["b.txt", "a/z.txt", "a/y.md", ".git/c.txt", "a/.hidden.txt"], "text"))
    assert names(folder) == names(folder / "**") == names(folder / "*") == ["a/y.md", "a/z.txt", "b.txt"]
    assert names(folder / "**/*.txt") == ["a/z.txt", "b.txt"]
    assert names(folder / "b.txt", folder, folder / "a/../b.txt") == ["b.txt", "a/y.md", "a/z.txt"]


@pytest.mark.skipif(os.name == "nt", reason="links need a privilege on Windows")
def test_links_are_followed_once(tmp_path):
    fill(tmp_path, {"in/a.txt": "a", "other/b.txt": "b"})
    (tmp_path / "in/loop").symlink_to(tmp_path / "in")
    (tmp_path / "in/more").symlink_to(tmp_path / "other")
    assert names(tmp_path / "in", tmp_path / "other") == ["a.txt", "more/b.txt"]


@pytest.mark.parametrize("pattern", ["missing.warc", "*.warc", "empty", "no/such/**"])
def test_an_input_that_matches_nothing_is_an_error(tmp_path, pattern):
    fill(tmp_path, {"a.txt": "a", "empty/.keep": ""})
    with pytest.raises(UserError, match="matches no file"):
        names(tmp_path / "a.txt", tmp_path / pattern)


def test_files_of_the_same_name_are_told_apart(tmp_path):
    fill(tmp_path, {"may/en/a.txt": "", "june/en/a.txt": "", "june/b.txt": ""})
    assert names(tmp_path / "may/en", tmp_path / "june/en", tmp_path / "june") == [
        "may/en/a.txt",
        "june/en/a.txt",
        "b.txt",
    ]


def test_an_earlier_output_stands_for_its_documents(tmp_path):
    fill(tmp_path, dict.fromkeys(["manifest.json", "documents/0.parquet", "dropped/0.parquet"], ""))
    assert names(tmp_path) == ["documents/0.parquet"]


def test_fingerprints_follow_content_when_small_and_time_when_large(tmp_path, monkeypatch):
    fill(tmp_path, {"a/x.csv": "one", "b/x.csv": "one", "c/x.csv": "two", "d/x.txt": "one"})
    os.utime(tmp_path / "b/x.csv", (1, 1))
    first, copy, other, renamed = (file.fingerprint for file in find_files([str(tmp_path)]))
    assert first == copy and len({first, other, renamed}) == 3
    monkeypatch.setattr(access, "HASHED_BYTES", 2)
    assert len({file.fingerprint for file in find_files([str(tmp_path)])}) == 4


def test_files_in_a_zip_are_found_through_fsspec(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name in ("x/a.txt", "x/b.txt", "c.md"):
            archive.writestr(name, name)
    files = find_files([f"zip://**/*.txt::{tmp_path / 'a.zip'}"])
    assert [(file.name, content(file)) for file in files] == [("x/a.txt", b"x/a.txt"), ("x/b.txt", b"x/b.txt")]
    assert names((tmp_path / "a.zip").as_uri()) == ["a.zip"]


@pytest.mark.parametrize("ranges", [True, False])
def test_a_download_survives_503s_and_dropped_connections(server, ranges):
    server.ranges, server.faults = ranges, [503, "hang up", None, "drop", 503, 429, "drop", "hang up", "drop"]
    [file] = find_files([f"{server.url}/a.warc"])
    assert (file.size, file.seekable) == (len(DATA), ranges)
    assert content(file) == DATA and not server.faults
    assert int(server.requests[-1][1].strip("bytes=-")) >= len(DATA) // 4
    with open_file(file) as stream:
        stream.seek(-100_000, os.SEEK_END)
        assert stream.read(10) == DATA[-100_000:][:10]


@pytest.mark.parametrize(("status", "requests"), [(404, 1), (403, 1), (503, remote.ATTEMPTS)])
def test_a_failure_is_an_error_that_shows_no_credentials(server, caplog, status, requests):
    url = server.url.replace("//", "//me:secret@") + "/a.warc?signature=a/secret&more=secret"
    [file] = find_files([url])
    assert file.name == "a.warc"
    server.faults, server.requests = [status] * 20, []
    with pytest.raises(UserError, match=f"a.warc could not be read.*{status}") as error:
        content(file)
    assert "secret" not in str(error.value) + caplog.text and len(server.requests) == requests


def test_a_remote_file_that_changes_gets_a_new_fingerprint_and_is_not_mixed(server):
    [before] = find_files([f"{server.url}/a.warc"])
    server.files["/a.warc"] = DATA[::-1]
    assert find_files([f"{server.url}/a.warc"])[0].fingerprint != before.fingerprint
    with pytest.raises(UserError, match="changed while it was being read"):
        content(before)


def test_a_crawls_listing_is_resolved_from_the_root_and_a_long_one_asks_nothing(server, monkeypatch, tmp_path):
    paths = [f"crawl-data/CC-1/segments/{number}/warc/{number}.warc.gz" for number in range(3)]
    listing = gzip.compress("\n".join(paths).encode())
    server.files = {f"/{path}": path.encode() for path in paths} | {"/crawl-data/CC-1/warc.paths.gz": listing}
    files = find_files([f"{server.url}/crawl-data/CC-1/warc.paths.gz"])
    assert [(content(file).decode(), file.size) for file in files] == [(path, len(path)) for path in paths]
    monkeypatch.setattr(listings, "FEW_FILES", 2)
    monkeypatch.setattr(listings, "COMMON_CRAWL", f"{server.url}/")
    (tmp_path / "warc.paths.gz").write_bytes(listing)
    server.requests.clear()
    unasked = find_files([str(tmp_path / "warc.paths.gz")])
    assert [file.fingerprint for file in unasked] == [file.fingerprint for file in files] and not server.requests
    server.faults = ["drop"]
    assert content(unasked[1]).decode() == paths[1]


def test_a_local_listing_names_files_beside_it(tmp_path):
    fill(tmp_path, {"my.paths": "x/b.warc\r\n\r\na.warc\r\n", "x/b.warc": "", "a.warc": ""})
    assert names(tmp_path / "my.paths") == ["b.warc", "a.warc"]


def test_parts_of_remote_files_are_read_by_range(server, tmp_path):
    import pyarrow as pa
    import pyarrow.parquet as pq

    from herder.core.recipe.reading import Reading
    from herder.pipelines.read import plan_splits
    from herder.pipelines.read.splits import read_split

    rows = [{"text": DATA[start : start + 2000].hex()} for start in range(0, 200_000, 2000)]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "a.parquet", row_group_size=10)
    server.files["/a.parquet"] = (tmp_path / "a.parquet").read_bytes()
    server.files["/a.jsonl"] = "\n".join(map(json.dumps, rows)).encode()
    for name in ("a.parquet", "a.jsonl"):
        server.faults, reading = [503, None, "drop", 503] * 5, Reading(split_bytes=100_000)
        splits = plan_splits(find_files([f"{server.url}/{name}"]), reading)
        assert len(splits) > 2
        assert [{"text": item.content} for split in splits for item in read_split(split, reading)] == rows
        server.faults = [403] * 20
        with pytest.raises(UserError, match="403"):
            list(read_split(splits[1], reading))


def test_s3_folders_and_globs_are_listed_and_read(monkeypatch):
    import fsspec
    from moto.server import ThreadedMotoServer

    s3 = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    s3.start()
    options = {"key": "dummy", "secret": "dummy", "endpoint_url": f"http://127.0.0.1:{s3.get_host_and_port()[1]}"}
    monkeypatch.setitem(fsspec.config.conf, "s3", options | {"client_kwargs": {"region_name": "eu-west-1"}})
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    try:
        writer = fsspec.filesystem("s3", skip_instance_cache=True)
        writer.mkdir("bucket")
        writer.pipe({"bucket/in/a.jsonl": b'{"a": 1}', "bucket/in/x/b.warc": DATA, "bucket/in/.c": b""})
        table, archive = find_files(["s3://bucket/in"])
        assert list(read_records(table)) == [("a.jsonl, line 1", {"a": 1})] and content(archive) == DATA
        assert names("s3://bucket/**/*.warc") == ["in/x/b.warc"]
        assert find_files(["s3://bucket/in/a.jsonl"])[0].fingerprint == table.fingerprint
        writer.pipe({"bucket/in/a.jsonl": b'{"a": 2}', "bucket/in/new.txt": b"new"})
        later = find_files(["s3://bucket/in/"])
        assert [file.fingerprint in (table.fingerprint, archive.fingerprint) for file in later] == [False, False, True]
        with pytest.raises(UserError, match="matches no file"):
            names("s3://bucket/out")
    finally:
        s3.stop()


HUB_CLIENT = """
import json, sys
import datasets
from herder.core.files import find_files
from herder.core.records import read_records
# Both would ask hosts other than the hub.
datasets.config.USE_PARQUET_EXPORT = datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False
found = [find_files([url]) for url in sys.argv[1:]]
print(json.dumps([[row["text"] for file in files for _, row in read_records(file)] for files in found]))
"""


def test_a_hub_dataset_gives_its_training_files_at_one_commit(server, tmp_path):
    commit, api = "c0ffee12" * 5, "/api/datasets/owner/set"
    data = {f"{name}.jsonl": json.dumps({"text": name}).encode() for name in ("train-0", "train-1", "test")}
    tree = [{"type": "file", "path": name, "size": len(body), "oid": name} for name, body in data.items()]
    info = {"id": "owner/set", "sha": commit, "siblings": [{"rfilename": name} for name in data]}
    answers = {api: info, f"{api}/revision/{commit}": info, f"{api}/tree/{commit}": tree}
    server.files = {path: json.dumps(answer).encode() for path, answer in answers.items()}
    server.files |= {f"/datasets/owner/set/resolve/{commit}/{name}": body for name, body in data.items()}
    server.headers = {"X-Repo-Commit": commit}
    urls = [f"hf://datasets/owner/set{end}" for end in ("", "?split=test", "/*-1.jsonl")]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    environment |= {"HF_ENDPOINT": server.url, "HF_HOME": str(tmp_path), "HF_HUB_DISABLE_TELEMETRY": "1"}
    run = subprocess.run([sys.executable, "-c", HUB_CLIENT, *urls], env=environment, capture_output=True, text=True)
    assert run.returncode == 0, (run.stderr, server.requests)
    assert json.loads(run.stdout) == [["train-0", "train-1"], ["test"], ["train-1"]]
