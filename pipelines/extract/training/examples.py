"""Labelled pages, as the network learns from them."""

import json
import lzma
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit
from zlib import crc32

import numpy as np

from ..blocks import Layout
from ..features import Array, Page, describe
from ..marks import unmark
from .labels import align_snippets, align_text, words_of

Row = dict[str, Any]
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


def make_example(row: Row, layout: Layout) -> Example:
    texts = [unmark(block.text) for block in layout.blocks]
    if "text" in row:
        label = align_text(texts, row["text"])
        share = np.array([len(words_of(text)) for text in texts]) / max(len(words_of(row["text"])), 50)
    else:
        label, share = align_snippets(texts, row["with"], row["without"]), np.zeros(len(texts))
    return Example(domain_of(row["url"]), row["source"], describe(layout), label, share.astype(np.float32))
