"""Labelled pages, as the network learns from them."""

import json
import lzma
from collections.abc import Iterable, Iterator
from html import unescape
from pathlib import Path
from random import Random
from typing import NamedTuple
from urllib.parse import urlsplit
from zlib import crc32

import numpy as np

from ..features import Page, describe
from ..outline import BREAK, Outline, outline_page
from ..page import decoded_markup
from ..result import Unparseable
from ..tags import BLOCK, UNREAD
from ..tokens import Array
from .labels import align_snippets, align_text, words_of
from .plain_pages import Row, plain_page

PLAIN_PAGE_SHARE = 0.35
SECOND_LEVELS = frozenset({"co", "com", "org", "net", "gov", "edu", "ac", "or", "gv"})


class Example(NamedTuple):
    domain: str
    source: str
    page: Page
    label: Array
    """NaN where it is unknown."""
    share: Array
    """Each block's words, over the reference's. Zero if the page has only snippets."""


def read_rows(path: Path) -> Iterator[Row]:
    """Each has `url`, `html` and `charset`, and either `text` or the snippets `with` and `without`."""
    with lzma.open(path, "rt", encoding="utf-8", errors="surrogateescape") as lines:
        for row in map(json.loads, lines):
            yield row | {"html": row["html"].encode("utf-8", "surrogateescape"), "source": path.name.split(".")[0]}


def domain_of(url: str) -> str:
    """The name that a site registered, without its suffix, so that its subdomains and national sites go together."""
    if "://" not in url:
        # Pages saved without their address are named for their site.
        return url.rpartition(":")[2].removeprefix("www.").split(".")[0].lower()
    parts = (urlsplit(url).hostname or "").split(".")[:-1]
    return parts[-2] if len(parts) > 1 and parts[-1] in SECOND_LEVELS else "".join(parts[-1:])


def fold_of(domain: str, folds: int) -> int:
    return crc32(domain.encode()) % folds


def block_texts(outline: Outline) -> list[str]:
    markup = outline.markup
    pieces: dict[int, list[bytes]] = {run: [] for run in outline.runs.tolist()}
    for tag in np.flatnonzero(np.isin(outline.run, outline.runs) & (markup.within & UNREAD == 0)):
        gap = b" " if markup.flags[tag] & BLOCK or markup.names[tag] == BREAK else b""
        pieces[outline.run[tag]] += [gap, markup.html[markup.text_starts[tag] : markup.text_ends[tag]]]
    return [" ".join(unescape(b"".join(parts).decode()).split()) for parts in pieces.values()]


def make_example(row: Row, outline: Outline) -> Example:
    texts = block_texts(outline)
    if "text" in row:
        label = align_text(texts, row["text"])
        share = np.array([len(words_of(text)) for text in texts]) / max(len(words_of(row["text"])), 50)
    else:
        label, share = align_snippets(texts, row["with"], row["without"]), np.zeros(len(texts))
    return Example(domain_of(row["url"]), row["source"], describe(outline), label, share.astype(np.float32))


def make_examples(rows: Iterable[Row]) -> Iterator[Example]:
    """An example of each page with any text, and for some a plain page of the same domain."""
    random = Random(0)
    for row in rows:
        plain = plain_page(row, random) if random.random() < PLAIN_PAGE_SHARE else None
        for page in filter(None, (row, plain)):
            try:
                outline = outline_page(decoded_markup(page["html"], page["charset"]))
            except Unparseable:
                continue
            if len(outline.runs):
                yield make_example(page, outline)
