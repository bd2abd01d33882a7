"""JSON files whose one value is a whole table: as pandas writes it, under a key, or a list of texts."""

import codecs
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any

from pydantic_core import from_json

from ..files.unpacking import Unpacked
from .json_rows import SNIFF_BYTES, read_json
from .rows import MAX_ROW_BYTES, BadRow, Row

LIST_OF_TEXTS = re.compile(rb'\s*\[\s*"')
WRAPPERS = ("data", "rows", "records", "examples", "instances")

Values = dict[str, Any]


def read_json_table(stream: Unpacked) -> Iterator[Row | BadRow]:
    if texts := _listed_texts(stream):
        yield from _numbered([{"text": text} for text in texts])
        if stream.skip(MAX_ROW_BYTES) or stream.resume():
            yield BadRow(stream.place, stream.position, "the file is damaged after its list", "damaged")
        return
    rows = read_json(stream)
    first = list(islice(rows, 2))
    if len(first) == 1 and isinstance(first[0], Row) and (inner := _rows_within(first[0].values)):
        yield from _numbered(inner)
    else:
        yield from chain(first, rows)


def _numbered(rows: list[Values]) -> Iterator[Row]:
    return (Row(f"row {number}", number, values) for number, values in enumerate(rows, 1))


def _listed_texts(stream: Unpacked) -> list[Any]:
    if LIST_OF_TEXTS.match(stream.peek(SNIFF_BYTES).removeprefix(codecs.BOM_UTF8)):
        with suppress(ValueError):
            return from_json(stream.peek(MAX_ROW_BYTES).removeprefix(codecs.BOM_UTF8))
    return []


def _all_are(kind: type, values: Any) -> bool:
    return isinstance(values, list) and bool(values) and all(isinstance(value, kind) for value in values)


def _is_index(keys: Values) -> bool:
    return all(key.isdigit() for key in keys)


def _rows_within(whole: Values) -> list[Values]:
    """There are none if the object is itself a row."""
    if whole.keys() - {"index"} == {"columns", "data"} and _all_are(list, whole["data"]):
        names = whole["columns"] if isinstance(whole["columns"], list) else []
        return [dict(zip(map(str, names), row, strict=False)) for row in whole["data"]]
    if _all_are(dict, parts := list(whole.values())):
        if _is_index(whole):
            return parts
        if _is_index(parts[0]) and all(part.keys() == parts[0].keys() for part in parts):
            return [{name: column[index] for name, column in whole.items()} for index in parts[0]]
    tables = [whole[name] for name in WRAPPERS if _all_are(dict, whole.get(name))]
    # A document may have "examples" of its own.
    return tables[0] if len(tables) == 1 and not whole.keys() & {"text", "prompt", "messages"} else []
