import csv
import gzip
import random
import tracemalloc
import zlib
from datetime import UTC, datetime
from itertools import accumulate

import brotli
import lz4.frame
import pytest
import zstandard
from warcio.archiveiterator import ArchiveIterator

PACKERS = {"": bytes, ".gz": gzip.compress, ".lz4": lz4.frame.compress, ".zst": zstandard.compress}
SENTENCE = "The ferry leaves the harbour at dawn, and the crossing takes about three hours in calm weather. "
PAGE = f"<html><body><article><p>{SENTENCE * 5}</p></article></body></html>".encode()


def noise(seed, size):
    return b"<html>" + random.Random(seed).randbytes(size // 2).hex().encode()


def pages(found):
    return [document.content.html for document in found.documents]


def chunked(body):
    parts = [body[start : start + 100] for start in range(0, len(body), 100)]
    return b"".join(b"%x\r\n%s\r\n" % (len(part), part) for part in [*parts, b""])


def test_real_archives_give_the_expected_pages(shared, read):
    folder = shared / "data/archives"
    with open(folder / "expected.tsv") as table:
        expected = list(csv.DictReader(table, delimiter="\t"))
    assert len(expected) == len(list(folder.iterdir())) - 1
    for row in expected:
        found = read(folder / row["file"])
        html = [document for document in found.documents if not isinstance(document.content, str)]
        assert str(len(html)) in row["whole_html_pages"].split(" or "), row
        needs_notice = any(word in row["file"] for word in ("clipped", "trunc", ".wat", "resource", "space-in"))
        assert [row["file"] in line for line in found.damage] == [True] * needs_notice, row
        assert all(document.url.startswith("http") for document in found.documents)
    [text] = read(folder / "whirlwind.warc.wet.gz").documents
    assert "Escopete" in text.content


@pytest.mark.parametrize(
    "name",
    ["sample-0000.warc.gz", "warcfile.warc.gz", "example.warc", "example.arc.gz", "example-iana.org-chunked.warc"],
)
def test_real_pages_equal_warcios(shared, read, name):
    path = shared / "data/archives" / name
    with open(path, "rb") as stream:
        records = ArchiveIterator(stream, arc2warc=True)
        expected = [record.content_stream().read() for record in records if record.rec_type == "response"]
    assert pages(read(path)) == expected


def test_each_capture_is_kept_or_counted_by_reason(tmp_path, capture, extract):
    records = [
        capture(PAGE),
        capture(PAGE, status="404 Not Found"),
        capture(b"%PDF-1.4", {"Content-Type": "application/pdf"}),
        capture(b"%PDF-1.4", **{"Identified-Payload-Type": "application/pdf"}),
        capture(PAGE[:200], Truncated="length"),
        capture(PAGE[:200], {"Content-Length": str(len(PAGE))}),
        capture(chunked(PAGE)[:250], {"Transfer-Encoding": "chunked"}),
        capture(gzip.compress(PAGE)[:-20], {"Content-Encoding": "gzip"}),
        capture(b"<html><body></body></html>"),
        capture(b"<div>" * 100_000),
    ]
    (tmp_path / "a.warc").write_bytes(b"".join(records))
    result = extract(tmp_path)
    reasons = ["non_200", "not_html", "not_html", *["truncated"] * 4, "empty", "too_deep"]
    assert result.drops == [
        {"id": f"<urn:page:{number}>", "url": f"https://example.org/{number}", "reason": reason}
        for number, reason in enumerate(reasons, 1)
    ]
    assert (result.counts["read"], result.counts["kept"], result.damage) == (10, 1, [])
    [row] = result.rows
    assert SENTENCE in row["text"]
    assert (row["id"], row["url"], row["source"]) == ("<urn:page:0>", "https://example.org/0", "a.warc")
    assert row["date"] == datetime(2024, 5, 6, 7, 8, 9, tzinfo=UTC)


CODINGS = {"gzip": gzip.compress, "deflate": zlib.compress, "br": brotli.compress, "zstd": zstandard.compress}


def test_bodies_are_decoded_and_false_headers_ignored(tmp_path, capture, read):
    records = [
        capture(zlib.compress(PAGE, wbits=-15), {"Content-Encoding": "deflate"}),
        capture(gzip.compress(PAGE) + b"\r\n", {"Content-Encoding": "x-gzip"}),
        capture(PAGE, {"Content-Encoding": "UTF-8", "Content-Type": 'TEXT/HTML; Charset="koi8-r"'}),
    ]
    for coding, pack in CODINGS.items():
        both = {"Content-Encoding": coding, "Transfer-Encoding": "chunked"}
        records += [capture(chunked(pack(PAGE)), both), capture(PAGE, both)]
    (tmp_path / "a.warc").write_bytes(b"".join(records))
    found = read(tmp_path)
    assert pages(found) == [PAGE] * len(records)
    assert found.documents[2].content.charset == "koi8-r"


@pytest.mark.parametrize("ending", PACKERS)
def test_a_cut_at_any_byte_is_noticed_and_whole_records_are_kept(tmp_path, capture, read, ending):
    bodies = [noise(seed, 40) for seed in range(2)]
    members = [PACKERS[ending](capture(body)) for body in bodies]
    data, ends = b"".join(members), list(accumulate(map(len, members)))
    path = tmp_path / f"a.warc{ending}"
    for cut in range(len(data)):
        path.write_bytes(data[:cut])
        found = read(path)
        kept = pages(found)
        assert kept == bodies[: len(kept)] and len(kept) >= sum(end <= cut for end in ends), cut
        assert len(found.damage) == (cut not in ends), (cut, found.damage)


@pytest.mark.parametrize("harm", ["flip", "shorten", "garbage"])
@pytest.mark.parametrize("split_bytes", [10**9, 90_000])
def test_records_around_a_damaged_member_survive(tmp_path, capture, read, harm, split_bytes):
    bodies = [noise(seed, 30_000) for seed in range(30)]
    members = [gzip.compress(capture(body)) for body in bodies]
    for victim in (0, 3, 4, 17, 29):
        member = members[victim]
        harmed = {"flip": member[:900] + b"?!" + member[902:], "shorten": member[:9000], "garbage": b"junk" * 99}[harm]
        (tmp_path / "a.warc.gz").write_bytes(b"".join([*members[:victim], harmed, *members[victim + 1 :]]))
        found = read(tmp_path, split_bytes=split_bytes)
        assert pages(found) == bodies[:victim] + bodies[victim + 1 :]
        assert len(found.reasons) == 1 and found.damage[0].startswith("a.warc.gz, near byte")


@pytest.mark.parametrize("error", [-7, 11, 2500, 10**6])
def test_a_wrong_length_costs_only_its_own_record(tmp_path, capture, read, error):
    bodies = [noise(seed, 500) for seed in range(6)]
    records = [capture(body) for body in bodies]
    head, block = records[1].split(b"\r\n\r\n", 1)
    length = len(block) - 4
    records[1] = head.replace(b"Length: %d" % length, b"Length: %d" % (length + error)) + b"\r\n\r\n" + block
    (tmp_path / "a.warc").write_bytes(b"".join(records))
    found = read(tmp_path)
    assert (pages(found), found.reasons) == ([bodies[0], *bodies[2:]], ["damaged"])
    assert found.damage == [f"a.warc, byte {len(records[0]):,}: a record's Content-Length is wrong."]


@pytest.mark.parametrize("ending", PACKERS)
def test_splits_share_a_file_and_ignore_an_archive_inside_it(tmp_path, capture, read, ending):
    pack = PACKERS[ending]
    inner = b"".join(pack(capture(noise(seed, 2000))) for seed in range(100, 125))
    bodies = [noise(seed, 20_000) for seed in range(40)]
    records = [capture(body) for body in bodies]
    records.insert(20, capture(inner, {"Content-Type": "application/warc"}))
    (tmp_path / f"a.warc{ending}").write_bytes(b"".join(map(pack, records)))
    for split_bytes in (7_000, 100_000):
        found = read(tmp_path, split_bytes=split_bytes)
        assert (pages(found), found.reasons, found.damage) == (bodies, ["not_html"], [])
        assert found.busy_splits > 3


def test_a_file_of_one_member_is_read_once(tmp_path, capture, read):
    bodies = [noise(seed, 20_000) for seed in range(20)]
    (tmp_path / "a.warc.gz").write_bytes(gzip.compress(b"".join(map(capture, bodies))))
    found = read(tmp_path, split_bytes=30_000)
    assert (pages(found), found.damage, found.busy_splits) == (bodies, [], 1)


def test_huge_pages_and_bombs_are_dropped_in_bounded_memory(tmp_path, capture, read):
    huge = b"<p>" + b"a" * 50_000_000
    packers = CODINGS | {"br": lambda body: brotli.compress(body, quality=1)}
    records = [capture(huge), *(capture(pack(huge), {"Content-Encoding": name}) for name, pack in packers.items())]
    packer = zlib.compressobj(wbits=31)
    head = packer.compress(b"WARC/1.0\r\nWARC-Type: response\r\nContent-Length: 9000000000\r\n\r\n")
    head += packer.flush(zlib.Z_FULL_FLUSH)
    zeros = packer.compress(bytes(10**7)) + packer.flush(zlib.Z_FULL_FLUSH)
    members = [*(gzip.compress(record, 1) for record in records), head + zeros * 900, gzip.compress(capture(PAGE))]
    (tmp_path / "a.warc.gz").write_bytes(b"".join(members))
    tracemalloc.start()
    found = read(tmp_path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (pages(found), found.reasons) == ([PAGE], ["oversized"] * 6)
    assert "compression bomb" in found.damage[0]
    assert peak < 45_000_000


@pytest.mark.parametrize("name", ["a.warc", "a.warc.gz", "a.arc", "a.warc.lz4", "a.warc.zst", "a.warc.xz"])
def test_a_file_that_is_no_archive_is_named(tmp_path, read, name):
    (tmp_path / name).write_bytes(b"<html>404: there is no such file on this server</html>\n" * 50)
    found = read(tmp_path)
    assert not found.documents and [line.split(",")[0] for line in found.damage] == [name]
