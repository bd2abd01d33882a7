"""Listings of files, such as Common Crawl's `warc.paths.gz`."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from ..artifacts import digest
from ..errors import UserError
from .access import File, local_file, remote_file
from .remote import Stat, path_of, retry, stat_url
from .text import read_text

MAX_LISTING_BYTES = 1 << 26
FEW_FILES = 256
COMMON_CRAWL = "https://data.commoncrawl.org/"
CRAWL_FOLDER = "crawl-data/"


def listed_files(listing: File) -> list[File]:
    entries = _entries(listing)
    # Common Crawl's paths start at the root of its bucket. Any others start at the listing.
    location = listing.path.replace(os.sep, "/")
    root, in_crawl, _ = location.rpartition(f"/{CRAWL_FOLDER}")
    is_crawl = entries[0].startswith(CRAWL_FOLDER)
    root = f"{root if in_crawl and is_crawl else location.rpartition('/')[0]}/"
    if is_crawl and "://" not in root and not os.path.exists(root + CRAWL_FOLDER):
        root = COMMON_CRAWL

    def look_up(entry: str) -> File:
        path = entry if "://" in entry or os.path.isabs(entry) else root + entry
        if "://" not in path:
            return local_file(path, os.path.basename(path))
        # A crawl's files never change, and a whole crawl has too many to ask about, and enough not to split them.
        unasked = is_crawl and len(entries) > FEW_FILES
        stat = Stat(None, "") if unasked else retry(path, lambda: stat_url(path))
        file = remote_file(path, path_of(path).rpartition("/")[2], stat)
        return replace(file, fingerprint=digest(entry)) if is_crawl else file

    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(look_up, entries))


def _entries(listing: File) -> list[str]:
    lines = map(str.strip, read_text(listing, MAX_LISTING_BYTES).split("\n"))
    if not (entries := [line for line in lines if line and not line.startswith("#")]) or "\0" in "".join(entries):
        raise UserError(f"{listing.name} lists no file. It should be UTF-8 text with one path a line.")
    return entries
