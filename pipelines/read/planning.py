"""Cut the input into splits, from names and sizes alone."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby, pairwise

import xxhash

from ...core.errors import UserError
from ...core.files import File
from ...core.files.formats import Format
from ...core.recipe.reading import Reading
from .boundaries import ByteRange, can_split
from .items import Notice
from .splits import Split, read_split

GROUP_FILES = 1000
SMALL_TABLE_BYTES = 1 << 16
READABLE = "WARC, WET, ARC, HTML, text, source code, JSON, JSONL, CSV, TSV, XLSX, Parquet and Arrow"


def plan_splits(files: list[File], config: Reading, limit: int | None = None, apart: bool = False) -> list[Split]:
    """If `apart`, no split has files of two inputs."""
    unknown = [file for file in files if file.form.format == Format.UNKNOWN]
    if refused := unknown if len(unknown) == len(files) else [file for file in unknown if file.named]:
        name = refused[0].name
        advice = f" Name what is in it, as 'zip://**::{name}'." if name.lower().endswith(".zip") else ""
        raise UserError(f"{name}: the name's ending is not of a type that herder reads: {READABLE}.{advice}")
    inputs = (list(own) for _, own in groupby(files, lambda file: apart and file.origin))
    splits = (split for own in inputs for split in _splits(own, config))
    return list(splits if limit is None else _first_records(splits, config, limit))


def _is_grouped(file: File) -> bool:
    if file.form.format == Format.JSON:
        return file.size is not None and file.size < SMALL_TABLE_BYTES
    return file.form.format in (Format.HTML, Format.TEXT, Format.UNKNOWN)


def _splits(files: list[File], config: Reading) -> Iterator[Split]:
    group: list[File] = []
    load = 0.0
    for file in files:
        grouped = _is_grouped(file)
        if grouped:
            # Where a group ends depends on that file alone, so a new file changes one group and not all after it.
            size = 0 if file.form.format == Format.UNKNOWN else file.size or 0
            weight = max(size / config.split_bytes, 1 / GROUP_FILES) * 2
            group.append(file)
            load += weight
            if load < 4 and xxhash.xxh3_64_intdigest(file.name.encode()) >= weight * 2**64:
                continue
        if group:
            yield Split(tuple(group), config)
            group, load = [], 0.0
        if not grouped:
            yield from _parts(file, config)
    if group:
        yield Split(tuple(group), config)


def _parts(file: File, config: Reading) -> Iterator[Split]:
    if file.size is None or file.size <= config.split_bytes or not can_split(file):
        yield Split((file,), config)
        return
    count = -(-file.size // config.split_bytes)
    for start, end in pairwise(file.size * index // count for index in range(count + 1)):
        yield Split((file,), config, ByteRange(start, end))


def _first_records(splits: Iterator[Split], config: Reading, limit: int) -> Iterator[Split]:
    """Splits that are read whole keep their keys, so the full build reuses the trial's work."""
    for split in splits:
        if limit <= 0:
            return
        records = sum(not isinstance(item, Notice) for item in read_split(replace(split, limit=limit + 1), config))
        yield replace(split, limit=limit) if records > limit else split
        limit -= records
