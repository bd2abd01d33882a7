"""How much of the input a trial has read, so that its cost can be scaled up."""

from dataclasses import replace
from typing import IO

from ...core.files import File, open_file
from ...core.files.formats import Format
from ...core.records.reading import COLUMNAR
from .items import Notice
from .splits import Split, read_split

# Readers fetch ahead, so the place in a file says little until this much has passed.
MEASURED_BYTES = 32_000_000


def share_read(files: list[File], splits: list[Split]) -> float:
    """By stored bytes. Files whose size is not known count as the mean of those that were read."""
    readable = [file for file in files if file.form.format != Format.UNKNOWN]
    sizes = {file.name: file.size for file in readable if file.size is not None}
    met = {file.name: size_of(file) for split in splits for file in split.files if file.form.format != Format.UNKNOWN}
    total = sum((sizes | met).get(file.name, sum(met.values()) / len(met)) for file in readable)
    return min(1.0, sum(bytes_read(split, met) for split in splits) / max(1, total))


def size_of(file: File) -> int:
    if file.size is not None:
        return file.size
    with open_file(file) as stream:
        return stream.seek(0, 2)


def bytes_read(split: Split, sizes: dict[str, int]) -> float:
    start, end = split.part or (0, sum(sizes.get(file.name, 0) for file in split.files))
    if not split.limit:
        return end - start
    streams: list[IO[bytes]] = []

    def opener(file: File) -> IO[bytes]:
        streams.append(open_file(file))
        return streams[-1]

    records, in_order = 0, len(split.files) == 1 and split.files[0].form.format not in COLUMNAR
    for item in read_split(replace(split, limit=None), split.config, opener):
        records += not isinstance(item, Notice)
        if in_order and records >= split.limit and streams[0].tell() - start > MEASURED_BYTES:
            end = streams[0].tell()
            break
    return (end - start) * split.limit / records
