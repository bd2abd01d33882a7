"""One input file: what tells it from others, and how it is opened."""

import io
import os
from dataclasses import dataclass
from typing import IO

import xxhash

from ..artifacts import digest
from ..errors import UserError
from .formats import Form, Format, ending_of, form_of
from .remote import ResumingStream, Stat

HASHED_BYTES = 1 << 24
BUFFER_BYTES = 1 << 16
# Raise a format's number when its files give other rows than before. What was made from other formats stays cached.
REVISIONS = {Format.CSV: 1, Format.TSV: 1, Format.XLSX: 1}


@dataclass(frozen=True)
class File:
    path: str
    """A local path or a URL. It may hold credentials: show `name` instead."""
    name: str
    """Relative to the folder that was given, and unique among the files that were found together."""
    size: int | None
    """None where a server does not tell it, and in a long listing."""
    fingerprint: str
    version: str = ""
    """A remote file's ETag or the like, which must not change while it is read."""
    seekable: bool = True
    named: bool = True
    """Whether the user chose the file or its type, so that it is an error if it cannot be used."""
    origin: int = 0
    """The number of the input that gave it, among those named together."""

    @property
    def form(self) -> Form:
        return form_of(self.name)


def fingerprint_of(name: str, *facts: object) -> str:
    revision = REVISIONS.get(form_of(name).format)
    return digest(*facts, revision) if revision else digest(*facts)


def local_file(path: str, name: str, named: bool = True) -> File:
    with _open_local(path) as stream:
        stat = os.fstat(stream.fileno())
        small = stat.st_size <= HASHED_BYTES
        content = xxhash.xxh3_128_hexdigest(stream.read(stat.st_size if small else BUFFER_BYTES))
    # A name that is not Unicode could be stored nowhere.
    name = name.encode(errors="backslashreplace").decode()
    facts = ending_of(name), form_of(name).compression, stat.st_size, content, small or stat.st_mtime_ns
    return File(path, name, stat.st_size, fingerprint_of(name, *facts), named=named)


def remote_file(url: str, name: str, stat: Stat, named: bool = True) -> File:
    fingerprint = fingerprint_of(name, name.rpartition("/")[2], stat.size, stat.version)
    return File(url, name, stat.size, fingerprint, stat.version, stat.seekable, named)


def open_file(file: File) -> IO[bytes]:
    """The file's bytes as they are stored, in a stream that can seek."""
    if "://" in file.path:
        return io.BufferedReader(ResumingStream(file.path, file.size, file.version), BUFFER_BYTES)
    return _open_local(file.path)


def _open_local(path: str) -> IO[bytes]:
    try:
        return open(path, "rb")
    except OSError as error:
        raise UserError(f"{path} could not be read: {error.strerror}.") from None
