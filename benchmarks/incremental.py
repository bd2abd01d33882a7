"""A rebuild with 10% more crawl files, against a full build of the same files. Their results must be the same bytes.

    python benchmarks/incremental.py TOOLS [--copies 5] [--workers 2]

TOOLS is the folder with `webpages.py`. Each further copy of its 2,083 pages has other words in its long sentences, so
that it is no duplicate, and the same menus and footers, so that new files change which lines of old ones are removed.
"""

import argparse
import gzip
import io
import re
import sys
import tempfile
from itertools import count
from pathlib import Path

from commands import HERDER, TOKENIZER, measured
from warcio import ArchiveIterator, WARCWriter

FILES = 22
SENTENCE = re.compile(rb"(?<=[a-z] )[a-z]+ [a-z]+ [a-z]+ (?=[a-z]+ [a-z]+ [a-z])")
FILLERS = [b"", *b"still also then just now often even thus soon once only rather quite always".split()]


def write_crawl(source: Path, folder: Path, copies: int) -> None:
    files = [io.BytesIO() for _ in range(FILES)]
    writers, numbers = [WARCWriter(file, gzip=False) for file in files], count()
    for path in sorted(source.iterdir()):
        with path.open("rb") as stream:
            for record in ArchiveIterator(stream, no_record_parse=True):
                url, page = record.rec_headers["WARC-Target-URI"], record.raw_stream.read()
                page = re.sub(rb"Content-Length: \d+\r\n", b"", page, count=1)
                for copy in range(copies if record.rec_type == "response" else 0):
                    own, writer = SENTENCE.sub(rb"\g<0>" + FILLERS[copy] + b" ", page), writers[next(numbers) % FILES]
                    made = writer.create_warc_record(f"{url}?{copy}", "response", io.BytesIO(own), len(own))
                    writer.write_record(made)
    folder.mkdir()
    for number, file in enumerate(files):
        (folder / f"{number:02}.warc.gz").write_bytes(gzip.compress(file.getvalue(), 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tools", type=Path)
    parser.add_argument("--copies", type=int, default=5, choices=range(1, len(FILLERS) + 1))
    parser.add_argument("--workers", type=int, help="by default herder chooses")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        measured(sys.executable, args.tools / "webpages.py", "crawl", folder / "pages")
        write_crawl(folder / "pages", folder / "crawl", args.copies)
        files = sorted((folder / "crawl").iterdir())

        def build(out: str, inputs: list[Path], *more: str) -> float:
            options = ["--languages", "en", "--tokenizer", TOKENIZER, *more]
            options += ["--workers", args.workers] if args.workers else []
            return measured(HERDER, "corpus", *inputs, "--out", folder / out, *options).seconds

        def result(out: str) -> dict:
            return {path.relative_to(folder / out): path.read_bytes() for path in (folder / out).glob("[!.]*/*.*")}

        build("grown", files[: FILES * 10 // 11])
        grown, full = build("grown", files), build("full", files)
        print(f"{2083 * args.copies:,} pages: full {full:.1f} s, rebuild {grown:.1f} s ({grown / full:.0%})")
        print("The results are", "the same." if result("grown") == result("full") else "NOT the same.")
        changed = build("grown", files, "--set", "corpus.heuristics.min_words=80")
        print(f"With another threshold: {changed:.1f} s ({changed / full:.0%})")


if __name__ == "__main__":
    main()
