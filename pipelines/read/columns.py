"""One schema for columns that differ between rows and files. What has no common type becomes JSON text."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
from pydantic_core import to_json

SPANS = pa.list_(pa.struct([("start", pa.int32()), ("end", pa.int32()), ("kind", pa.int8())]))
OWN_SCHEMA = pa.schema(
    [
        pa.field("id", pa.string(), nullable=False),
        pa.field("url", pa.string(), nullable=False),
        pa.field("date", pa.timestamp("s", "UTC")),
        pa.field("source", pa.string(), nullable=False),
        pa.field("text", pa.large_string(), nullable=False),
        pa.field("spans", SPANS, nullable=False),
    ]
)
OWN_COLUMNS = frozenset(OWN_SCHEMA.names)
# An object whose keys are data, such as word counts, would make a column of each key.
MAX_FIELDS = 128
MAX_DEPTH = 8
SCALARS = {str: pa.string(), bool: pa.bool_(), float: pa.float64()}
types = pa.types


def as_text(values: Sequence[Any]) -> pa.Array:
    def text(value: Any) -> str | None:
        if value is None or isinstance(value, str):
            return value
        written = to_json(value, fallback=str, bytes_mode="base64").decode()
        return written[1:-1] if written[0] == '"' else written

    return pa.array([text(value) for value in values], pa.string())


def json_column(values: list[Any]) -> pa.Array:
    type = _json_type(values, 0)
    return as_text(values) if type is None else pa.array(values, type)


def _json_type(values: list[Any], depth: int) -> pa.DataType | None:
    """None if the values have no type in common. Arrow's own inference would turn `true` into 1.0."""
    values = [value for value in values if value is not None]
    kinds = set(map(type, values))
    if int in kinds and kinds <= {int, float}:
        bound = 2**53 if float in kinds else 2**63
        fits = all(-bound <= value < bound for value in values if isinstance(value, int))
        return (pa.float64() if float in kinds else pa.int64()) if fits else None
    if not kinds:
        return pa.null()
    if len(kinds) > 1 or depth == MAX_DEPTH:
        return None
    if kinds == {list}:
        item = _json_type([item for value in values for item in value], depth + 1)
        return None if item is None else pa.list_(item)
    if kinds == {dict}:
        names = dict.fromkeys(name for value in values for name in value)
        if len(names) > MAX_FIELDS:
            return None
        return _struct({name: _json_type([value.get(name) for value in values], depth + 1) for name in names})
    return SCALARS[kinds.pop()]


def _struct(fields: dict[str, pa.DataType | None]) -> pa.DataType | None:
    storable = 0 < len(fields) <= MAX_FIELDS and all(type is not None for type in fields.values())
    return pa.struct(fields) if storable else None


def _is_list(type: pa.DataType) -> bool:
    return types.is_list(type) or types.is_large_list(type) or types.is_fixed_size_list(type)


def _common_type(found: list[pa.DataType]) -> pa.DataType | None:
    """A type that holds values of all these types, and that both Parquet and `datasets` know."""
    found = [getattr(type, "storage_type", type) for type in dict.fromkeys(found) if not types.is_null(type)]
    found = [type.value_type if types.is_dictionary(type) else type for type in found]
    if not found:
        return pa.null()
    if all(_is_list(type) for type in found):
        item = _common_type([type.value_type for type in found])
        return None if item is None else pa.list_(item)
    if all(types.is_struct(type) for type in found):
        return _struct({name: _common_type([field.type for field in same]) for name, same in _by_name(found).items()})
    if all(type in (pa.string(), pa.large_string(), pa.string_view()) for type in found):
        return pa.large_string() if pa.large_string() in found else pa.string()
    if all(type in (pa.binary(), pa.large_binary(), pa.binary_view()) for type in found):
        return pa.binary()
    if not all(types.is_primitive(type) or types.is_decimal128(type) for type in found):
        return None
    if any(types.is_interval(type) for type in found) or (pa.uint64() in found and len(set(found)) > 1):
        return None
    if len(set(found)) == 1:
        return found[0]
    if all(types.is_integer(type) or types.is_floating(type) for type in found):
        return pa.int64() if all(types.is_integer(type) for type in found) else pa.float64()
    if all(types.is_timestamp(type) for type in found):
        return pa.timestamp("us", "UTC")
    return None


def _by_name(groups: Sequence[Any]) -> dict[str, list[pa.Field]]:
    fields: dict[str, list[pa.Field]] = {}
    for group in groups:
        for field in group:
            fields.setdefault(field.name, []).append(field)
    return fields


def unify_schemas(schemas: list[pa.Schema]) -> pa.Schema:
    """Every column of any schema, in order of first appearance."""
    fields = []
    for name, same in _by_name(schemas).items():
        # Parquet has no unit of seconds, so dates come back from it in milliseconds.
        is_date = name == "date" and all(types.is_timestamp(field.type) for field in same)
        type = OWN_SCHEMA.field(name).type if is_date else _common_type([field.type for field in same])
        nullable = len(same) < len(schemas) or any(field.nullable for field in same)
        fields.append(pa.field(name, pa.string() if type is None else type, nullable))
    return pa.schema(fields)


def conform(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """The table with the schema's columns only, and nulls for those it lacks."""
    present = set(table.column_names)
    columns = [
        _convert(table[field.name], field.type) if field.name in present else pa.nulls(len(table), field.type)
        for field in schema
    ]
    return pa.Table.from_arrays(columns, schema=schema)


def _convert(column: pa.ChunkedArray, type: pa.DataType) -> pa.ChunkedArray | pa.Array:
    if column.type == type:
        return column
    if type in (pa.string(), pa.large_string()) and _common_type([column.type, type]) is None:
        return as_text(column.to_pylist()).cast(type)
    return column.cast(type, safe=False)
