"""Users' lists of words, domains and URLs, as they are published and as spreadsheets save them."""

import csv
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain

from ...core.errors import UserError
from ...core.files import File, open_file
from ...core.files.formats import Format
from ...core.files.unpacking import Unpacked
from ...core.records import read_records
from ..dedup.urls import normalise

MAX_LIST_BYTES = 1 << 30
DOMAIN = re.compile(r"(?:\w+://|\|\|)?(\*?\.)?([\w-]+(?:\.[\w-]+)*|\[[0-9a-f:]+\])\.?(?::\d+)?[/^]?", re.IGNORECASE)
URL = re.compile(r"(?:https?://)?([\w-]+(?:\.[\w-]+)+|\[[0-9a-f:]+\])\.?((?::\d+)?(?:[/?#]\S*)?)", re.IGNORECASE)
HOSTS_FILE = re.compile(r"(?:0\.0\.0\.0|127\.0\.0\.1|255\.255\.255\.255|[0-9a-f]*::\S*)\s+(.*)")
COLUMNS = ("domain", "domains", "host", "hostname", "site", "website", "url", "urls", "link")

Parse = Callable[[str], str | None]


def read_list(file: File) -> Iterator[tuple[int, str]]:
    """Each line that is not blank or a comment, with its number."""
    with open_file(file) as raw:
        data = (stream := Unpacked(raw, file.form.compression)).read(MAX_LIST_BYTES)
        if problem := "it is over 1 GiB. Split it" if len(data) == MAX_LIST_BYTES else stream.resume():
            raise UserError(f"{file.name}, {stream.place}: {problem}.")
    try:
        lines = data.decode("utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        number = data.count(b"\n", 0, error.start) + 1
        raise UserError(f"{file.name}, line {number}: this is not UTF-8. Save the list as UTF-8.") from None
    for number, line in enumerate(lines, 1):
        if (line := line.lstrip("\ufeff").strip()).strip(',;"\t ') and not line.startswith(("#", "!", "// ", "```")):
            yield number, line


def ascii_host(host: str) -> str:
    with suppress(UnicodeError):
        return host if host.isascii() else host.encode("idna").decode()
    return host


def parse_domain(text: str) -> str | None:
    """A name with no dot is taken only as `.xxx`, since it is more often a heading."""
    match = DOMAIN.fullmatch(text)
    return (
        ascii_host(match[2].lower()) if match and (match[1] or not match[2].replace("-", "_").isidentifier()) else None
    )


def parse_url(text: str) -> str | None:
    """As dedup has it, and also without `www.` and a final slash."""
    if not (match := URL.fullmatch(text)):
        return None
    scheme = "https" if text[:5].lower() == "https" else "http"
    path, _, query = normalise(f"{scheme}://{ascii_host(match[1].lower())}{match[2]}").partition("?")
    return path.removeprefix("www.").rstrip("/") + (query and f"?{query}")


def read_entries(file: File, parse: Parse, what: str) -> Iterator[tuple[str, str]]:
    """Each entry with its place. Lines before the first entry may be a title or a header."""
    rows: Iterator[tuple[str, list[str]]]
    if file.form.format in (Format.JSON, Format.JSONL, Format.PARQUET, Format.ARROW):
        rows = ((place.removeprefix(f"{file.name}, "), [named_cell(row)]) for place, row in read_records(file))
    else:
        rows = table_cells(file, parse) if file.form.format in (Format.CSV, Format.TSV) else line_cells(file, parse)
    begun, heading = False, None
    for place, cells in rows:
        entries = list(map(parse, cells))
        if None not in entries:
            begun = begun or bool(entries)
            yield from ((place, entry) for entry in entries if entry)
        # A heading does not begin as an entry does.
        elif begun or re.match(r"\S*\w[./]\w", cells[0]):
            raise UserError(f"{file.name}, {place}: {cells[entries.index(None)][:80]!r} is not a {what}.")
        heading = heading or (place, cells)
    if heading and heading[1] and not begun and heading[1][0].lower() not in COLUMNS:
        raise UserError(f"{file.name} lists no {what}. At {heading[0]} it has {' '.join(heading[1])[:80]!r}.")


def named_cell(row: dict[str, object]) -> str:
    return str(next((row[name] for name in row if name.strip().lower() in COLUMNS), next(iter(row.values()), "")))


def line_cells(file: File, parse: Parse) -> Iterator[tuple[str, list[str]]]:
    for number, line in read_list(file):
        if parse(line):
            cells = [line]
        elif hosts := HOSTS_FILE.match(line):
            cells = [name for name in hosts[1].partition("#")[0].split() if "." in name]
        else:
            words = re.split(r"[,;]*(?:\s+|$)" if parse is parse_url else r"[\s,;]+", re.sub(r"\s#.*", "", line))
            cells = [word.strip("\"'") for word in words if word]
        yield f"line {number}", cells


def table_cells(file: File, parse: Parse) -> Iterator[tuple[str, list[str]]]:
    """One column: that which a header names, or else the first that holds an entry."""
    column, separator, lines = None, ",", read_list(file)
    for number, line in lines:
        if column is None:
            separator = max("\t;,|", key=line.count) if not parse(line) or parse is parse_domain else "\t"
        # The reader takes more lines only while a quoted cell is open.
        rest = chain([line], (more for _, more in lines))
        rows = csv.reader(rest, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            cells = [cell.strip() for cell in next(rows)]
        except csv.Error:
            raise UserError(f"{file.name}, line {number}: a quotation mark is not closed, or not doubled.") from None
        if column is None:
            named = [place for place, cell in enumerate(cells) if cell.lower() in COLUMNS]
            column = next(iter(named or [place for place, cell in enumerate(cells) if parse(cell)]), None)
        yield f"line {number}", cells[column or 0 :][:1] or [line]
