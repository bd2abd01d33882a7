"""Crawls and documents of any size, made from halves of real sentences. None of herder's settings was chosen on them.

One document in twenty each is Spanish, Japanese, another capture of a URL, and a near-copy. Each site has its own
menu and footer. A larger input begins with a smaller one's documents.
"""

import csv
import gzip
import html
import io
import json
import random
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path

from bench import Bench
from warcio import WARCWriter
from warcio.statusandheaders import StatusAndHeaders

SOURCES = {"en": "c4.json.gz", "es": "fineweb2-spanish.jsonl.gz", "ja": "oscar-japanese.jsonl.gz"}
SENTENCE = re.compile(r"[^.!?。\n]{30,240}[.!?。]")
SPANISH, JAPANESE, RECAPTURE, NEAR_COPY = range(4)
FILES, SITE_PAGES = 10, 25


@cache
def sentences(data: Path, language: str) -> list[str]:
    with gzip.open(data / "text" / SOURCES[language], "rt", encoding="utf-8") as file:
        texts = [json.loads(line)["text"] for line in file]
    if language == "en":
        for book in sorted((data / "text/books").glob("[a-z]*.txt.gz")):
            texts.append(" ".join(gzip.decompress(book.read_bytes()).decode(errors="replace").split()))
    return [sentence.strip() for text in texts for sentence in SENTENCE.findall(text)]


def spliced(pool: list[str], chance: random.Random) -> str:
    start, end = chance.choices(pool, k=2)
    return start[: max(15, start.find(" ", len(start) // 2))] + end[max(15, end.find(" ", len(end) // 2)) :]


def url_of(number: int) -> str:
    return f"https://site-{number // SITE_PAGES}.example/page/{number}"


def document(data: Path, number: int) -> tuple[str, list[str]]:
    """Its URL and its paragraphs."""
    chance, kind = random.Random(number), number % 20
    if number >= 20 and kind in (RECAPTURE, NEAR_COPY):
        url, paragraphs = document(data, chance.randrange(number))
        return (url, paragraphs) if kind == RECAPTURE else (url_of(number), [*paragraphs, f"Updated on day {number}."])
    pool = sentences(data, {SPANISH: "es", JAPANESE: "ja"}.get(kind, "en"))
    lengths = chance.choices(range(2, 7), k=1 + int(chance.lognormvariate(1.6, 0.8)))
    return url_of(number), [" ".join(spliced(pool, chance) for _ in range(length)) for length in lengths]


def footer(number: int) -> str:
    return f"Site {number // SITE_PAGES} is kept by its readers, and all rights are reserved."


@cache
def template(data: Path, site: int) -> tuple[str, str]:
    """What stands before and after each of a site's articles: about 40 KB of styles, scripts and links."""
    chance, pool = random.Random(f"site {site}"), sentences(data, "en")
    names = [html.escape(" ".join(sentence.split()[:3])) for sentence in chance.choices(pool, k=150)]
    links = [
        f'<li class="item item-{n}"><a href="/topic/{n}"><span>{name}</span></a></li>' for n, name in enumerate(names)
    ]
    styles = "".join(f".item-{n}{{margin:{n % 9}px;color:#{chance.getrandbits(24):06x}}}" for n in range(300))
    state = json.dumps(chance.choices(pool, k=120)).replace("<", "")
    before = f"<!doctype html><html><head><title>Site {site}</title><style>{styles}</style><script>var state={state}"
    before += f'</script></head><body><div id="top"><ul>{"".join(links[:70])}</ul></div><div class="row"><div>'
    return before, f'</div><div class="side"><ul>{"".join(links[70:])}</ul></div></div></body></html>'


def write_warc(data: Path, numbers: range, stem: Path) -> None:
    with stem.with_suffix(".warc.gz").open("wb") as file:
        for number in numbers:
            url, paragraphs = document(data, number)
            article = "".join(f"<p>{html.escape(paragraph)}</p>" for paragraph in [*paragraphs, footer(number)])
            page = article.join(template(data, number // SITE_PAGES)).encode()
            writer = WARCWriter(written := io.BytesIO(), gzip=False)
            http = StatusAndHeaders("200 OK", [("Content-Type", "text/html; charset=utf-8")], "HTTP/1.1")
            names = {"WARC-Record-ID": f"<urn:page:{number}>", "WARC-Date": "2026-01-01T00:00:00Z"}
            record = writer.create_warc_record(
                url, "response", io.BytesIO(page), len(page), warc_headers_dict=names, http_headers=http
            )
            writer.write_record(record)
            file.write(gzip.compress(written.getvalue(), 1, mtime=0))


def write_jsonl(data: Path, numbers: range, stem: Path) -> None:
    with stem.with_suffix(".jsonl").open("w", encoding="utf-8") as file:
        for number in numbers:
            url, paragraphs = document(data, number)
            row = {"id": str(number), "url": url, "text": "\n".join([*paragraphs, footer(number)])}
            print(json.dumps(row, ensure_ascii=False), file=file)


def in_files(bench: Bench, name: str, numbers: range, files: int, write: Callable[[Path, range, Path], None]) -> Path:
    def make(folder: Path) -> None:
        folder.mkdir()
        size = len(numbers) // files
        for start in range(0, len(numbers), size):
            write(bench.data, numbers[start : start + size], folder / f"{numbers[start]:08}")

    return bench.once(name, make)


def crawl(bench: Bench, count: int) -> Path:
    """A folder of ten WARC files."""
    return in_files(bench, f"crawl-{count}", range(count), FILES, write_warc)


def next_crawl(bench: Bench, count: int) -> Path:
    """A folder with an eleventh."""
    return in_files(bench, f"crawl-after-{count}", range(count, count + count // FILES), 1, write_warc)


def documents(bench: Bench, count: int) -> Path:
    """A folder of ten JSONL files."""
    return in_files(bench, f"documents-{count}", range(count), FILES, write_jsonl)


def scored_documents(bench: Bench, count: int) -> Path:
    """A CSV file, whose scores grow with the length of words."""

    def make(path: Path) -> None:
        texts = ("\n".join(document(bench.data, number)[1]) for number in range(count))
        rows = ((text, min(5, max(0, round(len(text) / len(text.split()) * 3 - 14)))) for text in texts)
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([("text", "score"), *rows])

    return bench.once(f"scored-{count}.csv", make)
