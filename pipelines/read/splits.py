"""A worker's share of the input, and what is in it."""

from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import IO

from ...core.artifacts import digest
from ...core.files import File, open_file
from ...core.files.formats import Format
from ...core.recipe.reading import Reading
from ...core.records.reading import TABLES
from .archives import read_archive
from .boundaries import ByteRange
from .items import Item, Notice
from .tables import read_table
from .whole_files import read_whole_file, unknown_types

VERSION = 1
Opener = Callable[[File], IO[bytes]]


@dataclass(frozen=True)
class Split:
    files: tuple[File, ...]
    config: Reading
    part: ByteRange | None = None
    """Of its one file, if not all of it."""
    limit: int | None = None

    @cached_property
    def key(self) -> str:
        files = [(file.name, file.fingerprint) for file in self.files]
        settings = self.config.model_dump_json(exclude={"split_bytes"})
        return digest(VERSION, files, settings, self.part, self.limit)

    @property
    def title(self) -> str:
        first = self.files[0].name
        if self.part:
            return f"{first}, bytes {self.part.start:,} to {self.part.end:,}"
        return first if len(self.files) == 1 else f"{first} and {len(self.files) - 1:,} more files"


def read_split(split: Split, config: Reading, opener: Opener = open_file) -> Generator[Item]:
    records = 0
    yield from unknown_types([file for file in split.files if file.form.format == Format.UNKNOWN])
    for file in split.files:
        for item in _read_file(file, split.part, config, opener):
            yield item
            records += not isinstance(item, Notice)
            if records == split.limit:
                return


def _read_file(file: File, part: ByteRange | None, config: Reading, opener: Opener) -> Iterator[Item]:
    format = file.form.format
    if format == Format.UNKNOWN:
        return
    with opener(file) as raw:
        if format in (Format.WARC, Format.ARC):
            yield from read_archive(file, raw, part, config)
        elif format in TABLES:
            yield from read_table(file, raw, part, config)
        else:
            yield from read_whole_file(file, raw, config)
