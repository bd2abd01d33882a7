"""What became of a page in a published corpus, and by which rule."""

import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..core.artifacts import MANIFEST
from ..core.errors import UserError
from ..core.manifests import refuse_newer
from ..core.parquet import open_table, read_table
from ..core.publish import origin_of
from ..core.storage import file_names, place
from .dedup.urls import normalise

TEXT = b"herder.text"
MOST_PAGES, MOST_LINKS = 20, 3
FATE = ("id", "url", "source", "reason", "cause", "duplicate_of")
NOT_SCORES = (*FATE, "removed_lines", "line_rules", "signature", "family", "text", "spans", "date")


def corpus_folder(name: Path | str) -> Path:
    """A corpus, or the latest that a workspace has published."""
    folder = place(name)
    results = [folder / "results" / own for own in file_names(folder / "results")] if folder.is_dir() else []
    corpora = [own for own in [folder, *results] if (own / MANIFEST).exists() and file_names(own / "dropped")]
    if not corpora:
        raise UserError(f"{name} holds no corpus. Name the --out of `herder corpus`, or the workspace of `herder run`.")
    latest = max(corpora, key=lambda own: (own / MANIFEST).stat().st_mtime)
    refuse_newer(latest)
    return latest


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


class Entry(NamedTuple):
    row: dict[str, Any]
    file: Path
    number: int


def entries_in(part: Path, page: str, by_url: bool) -> Iterator[Entry]:
    for file in (part / name for name in file_names(part)):
        if numbers := matching(read_table(file, "id", "url"), page, by_url):
            for number, row in zip(numbers, read_table(file).take(numbers).to_pylist(), strict=True):
                yield Entry(row, file, number)


def find_entries(folder: Path, page: str, by_url: bool = True) -> Iterator[Entry]:
    """The ledger has every document with text. A corpus that has none still has `documents/` and `dropped/`."""
    seen, has_ledger = set(), bool(file_names(folder / "ledger"))
    for entry in entries_in(folder / ("ledger" if has_ledger else "documents"), page, by_url):
        seen.add((entry.row["id"], entry.row["url"], entry.row.get("reason")))
        yield entry if has_ledger else entry._replace(row={name: entry.row[name] for name in ("id", "url", "source")})
    for entry in entries_in(folder / "dropped", page, by_url):
        if (fate := (entry.row["id"], entry.row["url"], entry.row["reason"])) not in seen:
            seen.add(fate)
            yield entry


def stored_text(folder: Path, ledger: Path, row: int, redacted: bool) -> str | None:
    """As it was extracted, if the workspace is still there."""
    with open_table(ledger) as file:
        where = json.loads((file.schema_arrow.metadata or {}).get(TEXT, b"null"))
    if not where or not (path := origin_of(folder) / "artifacts" / "text" / where["key"] / "text.parquet").exists():
        return None
    with open_table(path) as file:
        batch = file.read_row_groups(where["groups"], ["text", "spans"]).take([row])
    if redacted:
        from .personal.findings import find_personal
        from .personal.patterns import KINDS
        from .personal.redaction import redact

        batch, _ = redact(batch.append_column("findings", find_personal(batch)["findings"]), KINDS, keep_lines=True)
    return batch["text"][0].as_py()


def originals_of(folder: Path, row: dict[str, Any]) -> list[dict[str, Any]]:
    """The document that a row duplicates, the one that that duplicates, and so on."""
    chain: list[dict[str, Any]] = []
    while row.get("duplicate_of") and row["reason"] != "earlier_duplicate" and len(chain) < MOST_LINKS:
        others = [entry.row for entry in find_entries(folder, row["duplicate_of"], by_url=False) if entry.row != row]
        if not others:
            break
        row = min(others, key=lambda own: bool(own.get("reason")))
        chain.append({name: row.get(name) for name in FATE})
    return chain


def fate_of(folder: Path, entry: Entry) -> dict[str, Any]:
    row, text = entry.row, stored_text(folder, entry.file, entry.number, "redactions" in entry.row)
    lines = text.split("\n") if text else None
    return {name: row.get(name) for name in FATE} | {
        "kept": not row.get("reason"),
        "duplicates": originals_of(folder, row),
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
    if not (found := list(islice(find_entries(folder, page.strip()), MOST_PAGES))):
        raise UserError(f"No page in {corpus} has the URL or id {page}. It was not among the inputs that were read.")
    return [fate_of(folder, entry) for entry in found]
