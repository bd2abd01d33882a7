"""Write the example's pages as a crawl, with the boilerplate, copies and failures that a real one has."""

import io
import random
import uuid
from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import NamedTuple

from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

from .pages import Page, abroad, almanac, exercises, library, manual, paragraphs, spam

FILES = 4
NOTICE = "This article is part of a series that our volunteers keep up to date, and you are welcome to share it."
LAYOUT = """<!doctype html><html><head><meta charset="utf-8"><title>{title}</title>
<script src="/mathjax/tex-chtml.js"></script></head><body>
<nav><ul><li><a href="/">Home</a></li><li><a href="/about">About</a></li><li><a href="/login">Log in</a></li></ul></nav>
<div class="cookie-banner">We use cookies. <button>Accept</button></div>
<main><article><h1>{title}</h1>
{body}
</article></main>
<footer><a href="/terms">Terms</a> | <a href="/privacy">Privacy</a> | All rights reserved.</footer></body></html>"""


class Capture(NamedTuple):
    page: Page
    date: str = "2025-06-01T00:00:00Z"
    status: str = "200 OK"
    media_type: str = "text/html; charset=utf-8"


def captures() -> Iterator[Capture]:
    chance = random.Random(0)
    # The notice stands inside the article, so only line dedup can find it.
    articles = [page._replace(body=page.body + paragraphs([NOTICE])) for page in [*manual(), *almanac(chance)]]
    yield from map(Capture, [*articles, *library(), *exercises(chance), *abroad(chance), *spam(chance)])
    for page in chance.sample(articles, 12):
        yield Capture(page._replace(body=page.body[: len(page.body) // 2]), date="2024-01-01T00:00:00Z")
    for number, page in enumerate(chance.sample(articles, 16)):
        credit = paragraphs([f"This copy was made for the readers of mirror {number}."] if number % 2 else [])
        yield Capture(Page(f"https://mirror.example/{number}", page.title, page.body + credit), "2025-03-01T00:00:00Z")
    for number in range(4):
        yield Capture(Page(f"https://manual.example/lost-{number}", "Not found", ""), status="404 Not Found")
        yield Capture(Page(f"https://manual.example/logo-{number}.png", "", ""), media_type="image/png")


def write_crawl(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    everything = list(captures())
    for number in range(FILES):
        with (folder / f"crawl-{number}.warc.gz").open("wb") as file:
            writer = WARCWriter(file, gzip=True)
            for page, date, status, media_type in everything[number::FILES]:
                html = LAYOUT.format(title=escape(page.title), body=page.body).encode()
                id = uuid.uuid5(uuid.NAMESPACE_URL, page.url + date)
                record = writer.create_warc_record(
                    page.url,
                    "response",
                    payload=io.BytesIO(html if "html" in media_type else b"\x89PNG\r\n\x1a\n"),
                    http_headers=StatusAndHeaders(status, [("Content-Type", media_type)], protocol="HTTP/1.1"),
                    warc_headers_dict={"WARC-Date": date, "WARC-Record-ID": f"<{id.urn}>"},
                )
                writer.write_record(record)
