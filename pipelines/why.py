"""What became of a page in a published corpus, and by which rule."""

import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..core.artifacts import MANIFEST
from ..core.errors import UserError
from ..core.publish import origin_of
from ..core.storage import file_names, open_table, place, read_table
from .dedup.urls import normalise

TEXT = b"herder.text"
MOST_PAGES, MOST_LINKS = 20, 3
FATE = ("id", "url", "source", "reason", "cause", "duplicate_of")
NOT_SCORES = (*FATE, "removed_lines", "line_rules", "signature", "family", "text", "spans", "date")


def corpus_folder(name: Path | str) -> Path:
    """A corpus, or the latest that a workspace has published."""
    folder = place(name)
    results = [folder / "results" / own for own in file_names(folder / "results")] if folder.is_dir() else []
    if not (
        corpora := [own for own in [folder, *results] if (own / MANIFEST).exists() and file_names(own / "dropped")]
    ):
        raise UserError(f"{name} holds no corpus. Name the --out of `herder corpus`, or the workspace of `herder run`.")
    return max(corpora, key=lambda own: (own / MANIFEST).stat().st_mtime)


def matching(table: pa.Table, page: str, by_url: bool) -> list[int]:
    """By id, with or without a WARC id's brackets, or by URL as dedup compares them."""
    found = np.asarray(pc.is_in(table["id"], pa.array([page, f"<{page}>"])))
    if by_url:
        address = normalise(page if "://" in page else f"https://{page}")
        start = address.partition("?")[0].partition("/")
        near = pc.and_(*(pc.match_substring(table["url"], part, ignore_case=True) for part in start[::2]))
        same = [row for row in np.flatnonzero(near) if normalise(table["url"][row].as_py()) == address]
        found = found | np.isin(np.arange(len(table)), same) | np.asarray(pc.equal(table["url"], page))
    return np.flatnonzero(found).tolist()


def find_rows(folder: Path, page: str, by_url: bool = True) -> Iterator[tuple[dict[str, Any], Path, int]]:
    """The ledger has every document with text. A corpus that has none still has `documents/` and `dropped/`."""
    seen = set()
    for part in ("ledger" if file_names(folder / "ledger") else "documents", "dropped"):
        for path in (folder / part / name for name in file_names(folder / part)):
            if rows := matching(read_table(path, "id", "url"), page, by_url):
                for number, row in zip(rows, read_table(path).take(rows).to_pylist(), strict=True):
                    if part != "dropped" or (row["id"], row["url"], row["reason"]) not in seen:
                        seen.add((row["id"], row["url"], row.get("reason")))
                        yield (row if part != "documents" else {name: row[name] for name in FATE[:3]}), path, number


def stored_text(folder: Path, ledger: Path, row: int, redacted: bool) -> str | None:
    """As it was extracted, if the workspace is still there."""
    with open_table(ledger) as file:
        where = json.loads((file.schema_arrow.metadata or {}).get(TEXT, b"null"))
    if not where or not (path := origin_of(folder) / "artifacts" / "text" / where["key"] / "text.parquet").exists():
        return None
    with open_table(path) as file:
        batch = file.read_row_groups(where["groups"], ["text", "spans"]).take([row])
    if not redacted:
        return batch["text"][0].as_py()
    from .personal.findings import find_personal
    from .personal.redaction import MARKS

    text = batch["text"][0].as_py().encode()
    # Lines are shown by their numbers, so each keeps its place.
    for start, end, kind in (own.values() for own in find_personal(batch)["findings"][0].as_py()[::-1]):
        text = text[:start] + MARKS[kind] + b"\n" * text.count(b"\n", start, end) + text[end:]
    return text.decode()


def fate_of(folder: Path, row: dict[str, Any], path: Path, number: int) -> dict[str, Any]:
    text = stored_text(folder, path, number, "redactions" in row)
    lines, chain, link = text.split("\n") if text else None, list[dict[str, Any]](), row
    while link.get("duplicate_of") and link["reason"] != "earlier_duplicate" and len(chain) < MOST_LINKS:
        others = (own for own, *place in find_rows(folder, link["duplicate_of"], False) if own != link)
        if not (link := min(others, key=lambda own: bool(own.get("reason")), default={})):
            break
        chain.append({name: link.get(name) for name in FATE})
    return {name: row.get(name) for name in FATE} | {
        "kept": not row.get("reason"),
        "duplicates": chain,
        "scores": {name: own for name, own in row.items() if name not in NOT_SCORES and own is not None},
        "removed_lines": [
            {"line": line + 1, "rule": rule, "text": lines and lines[line]}
            for line, rule in zip(row.get("removed_lines", ()), row.get("line_rules", ()), strict=True)
        ],
        "text": text,
    }


def why(page: str, corpus: Path | str) -> list[dict[str, Any]]:
    """The fate of each capture of a URL, or of the document with an id."""
    folder = corpus_folder(corpus)
    if not (found := list(islice(find_rows(folder, page.strip()), MOST_PAGES))):
        raise UserError(f"No page in {corpus} has the URL or id {page}. It was not among the inputs that were read.")
    return [fate_of(folder, *own) for own in found]
