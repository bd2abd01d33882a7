"""The entries of users' lists of words, domains and URLs, as they are published and as people type them.

Where a reader takes `passed`, it adds to that the place of each entry that it knows and cannot apply.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress

from ...core.errors import UserError
from ...core.files import File
from ...core.records.reading import TABLES
from ..dedup.urls import normalise
from .list_files import Cells, list_lines, table_entries

# `\w` lacks combining accents, the vowel signs of South Asian scripts, and the invisible spaces that come with pasting.
LABEL = r"[\w\-\u0300-\u036f\u0900-\u0eff\u200b-\u200d]+"
DOMAIN = re.compile(rf"(?:[\w*]+://|\|\|)?(\*?\.)?({LABEL}(?:\.{LABEL})*|\[[0-9a-fA-F:]+\])\.?(?::\d+)?(?:/\*?|\^)?")
URL = re.compile(rf"(?:https?://)?({LABEL}(?:\.{LABEL})+|\[[0-9a-f:]+\])\.?((?::\d+)?(?:[/?#]\S*)?)", re.IGNORECASE)
HOST = re.compile(r"\d{1,3}(\.\d{1,3}){3}|\[.*\]|.*\.[^\d.].*")
HOSTS_FILE = re.compile(r"(?:0|0\.0\.0\.0|127\.0\.0\.1|255\.255\.255\.255|[0-9a-f]*::\S*)\s+(.*)")
RESOLVER = re.compile(r'(?:address|local|server)=/(\S+)/\S*|local-zone:\s*"([^"]+)".*|domain:(\S+)')
ADBLOCK_START = ("||", "@@", "[Adblock")
WHOLE_SITE = re.compile(r"(\|\|[^/]*\^)\|?(?:\$(?:(?:important|all|document|doc|popup)\b,?)+)?")
COMMENT = re.compile(r"(^\s*;|\s#).*")
DOMAIN_COLUMNS = ("domain", "domains", "domain_name", "host", "hosts", "hostname", "site", "sites", "website")
URL_COLUMNS = ("url", "urls", "link", "links")
WORD_COLUMNS = ("word", "words", "term", "terms", "phrase", "phrases", "keyword", "keywords", "profanity", "text")
# Words are matched without their symbols, so "a$$" would match every "a".
MASKED = re.compile(r"(?=.*[$@!+*#%])[\W_]*([a-zA-Z0-9]{1,2}([\W_]++|$))*+")

Parse = Callable[[str], str | None]


def ascii_host(host: str) -> str:
    with suppress(UnicodeError):
        return host if host.isascii() else host.encode("idna").decode()
    return host


def parse_domain(text: str) -> str | None:
    """A name with no dot is taken only as `.xxx`, since it is more often a heading. A rank or a date is no domain."""
    match = DOMAIN.fullmatch(text)
    return ascii_host(match[2].lower()) if match and (match[1] or HOST.fullmatch(match[2])) else None


def parse_url(text: str) -> str | None:
    """As dedup has it, and also without `www.` and a final slash."""
    if not ((match := URL.fullmatch(text)) and HOST.fullmatch(match[1])):
        return None
    scheme = "https" if text[:5].lower() == "https" else "http"
    path, _, query = normalise(f"{scheme}://{ascii_host(match[1].lower())}{match[2]}").partition("?")
    return path.removeprefix("www.").rstrip("/") + (query and f"?{query}")


def read_entries(file: File, parse: Parse, what: str, passed: list[str] | None = None) -> Iterator[tuple[str, str]]:
    """Each domain or URL with its place. Lines before the first may be a title or a header."""
    names = (*DOMAIN_COLUMNS, *URL_COLUMNS) if parse is parse_domain else (*URL_COLUMNS, *DOMAIN_COLUMNS)
    if file.form.format in TABLES:
        rows = table_entries(file, names, parse)
    else:
        rows = domain_cells(file, [] if passed is None else passed) if parse is parse_domain else url_cells(file)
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
    if heading and heading[1] and not begun and heading[1][0].lower() not in names:
        raise UserError(f"{file.name} lists no {what}. At {heading[0]} it has {' '.join(heading[1])[:80]!r}.")


def words_of(line: str, between: str) -> list[str]:
    """Without a comment, quotation marks, or a number such as a rank."""
    words = (word.strip("\"'“”") for word in re.split(between, COMMENT.sub("", line)))
    return [word for word in words if word and not word.isdigit()]


def url_cells(file: File) -> Iterator[Cells]:
    for place, line in list_lines(file):
        yield place, [line] if parse_url(line) else words_of(line, r"(?<![,;])[,;]*+(?:\s+|$)")


def domains_on(line: str) -> list[str]:
    if DOMAIN.fullmatch(line):
        return [line]
    if hosts := HOSTS_FILE.match(line):
        return [name for name in hosts[1].partition("#")[0].split() if "." in name]
    if rule := WHOLE_SITE.fullmatch(line) or RESOLVER.fullmatch(line):
        return "".join(rule.groups("")).split("/")
    return words_of(line, r"[\s,;]+")


def domain_cells(file: File, passed: list[str]) -> Iterator[Cells]:
    is_adblock = False
    for place, line in list_lines(file):
        line = line.strip()
        is_adblock = is_adblock or line.startswith(ADBLOCK_START)
        cells = [] if line.startswith("[Adblock") else domains_on(line)
        # Adblock's other rules are about parts of pages, or exceptions. In them, ".ad." is any part of a URL.
        if is_adblock and (line.endswith(".") or not all(map(parse_domain, cells))):
            passed.append(place)
        else:
            yield place, cells


def read_list(file: File, passed: list[str] | None = None) -> Iterator[tuple[str, str]]:
    """Each word or phrase with its place."""
    for place, cells in table_entries(file, WORD_COLUMNS, is_phrase) if file.form.format in TABLES else phrases(file):
        for phrase in filter(None, map(str.strip, cells)):
            if not MASKED.fullmatch(phrase):
                yield place, phrase
            elif passed is not None:
                passed.append(place)


def is_phrase(text: str) -> bool:
    return any(map(str.isalpha, text)) and not re.search(r"[\t;,|]", text)


def phrases(file: File) -> Iterator[Cells]:
    """Commas part phrases in a list of one line, and in a line that has several. What follows a tab is a note."""
    lines = [(place, COMMENT.sub("", line).strip().partition("\t")[0]) for place, line in list_lines(file)]
    for place, line in lines:
        parts = re.split("[,;，、]", line)
        yield place, parts if len(lines) == 1 or len(parts) > 2 else [line]
