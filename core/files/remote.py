"""Files behind URLs: retries with back-off, and streams that resume where they broke."""

import io
import logging
import random
import re
import time
from collections.abc import Callable
from typing import IO, Any, NamedTuple
from urllib.parse import unquote

from ..errors import UserError

ATTEMPTS = 8
FIRST_DELAY = 0.25
TIMEOUT = 60
VERSION_FIELDS = ("ETag", "etag", "md5Hash", "blob_id", "CRC", "mtime", "LastModified", "updated", "modify", "created")


class Stat(NamedTuple):
    size: int | None
    version: str
    seekable: bool = True


def is_http(url: str) -> bool:
    return url.lower().startswith(("http://", "https://"))


def redact(text: str) -> str:
    """The text without the user names, passwords and queries of the URLs in it."""
    return re.sub(r"\?[^\s'\"/]+=[^\s'\"]*?(?=::|[\s'\"]|$)", "", re.sub(r"(?<=://)[^/\s]*@", "", text))


def path_of(url: str) -> str:
    """What names the file: the innermost of chained URLs, without its protocol or credentials."""
    path = redact(url).partition("://")[2].partition("::")[0]
    return unquote(re.split("[?#]", path)[0]) if is_http(url) else path


def is_final(error: Exception) -> bool:
    if status := getattr(getattr(error, "response", None), "status_code", None):
        return 400 <= status < 500 and status not in (408, 429)
    final = (FileNotFoundError, PermissionError, ImportError, ValueError, TypeError, NotImplementedError)
    return isinstance(error, final) or "Credentials" in type(error).__name__


def retry[T](url: str, action: Callable[[], T]) -> T:
    attempt = 0
    while True:
        try:
            return action()
        except UserError:
            raise
        except Exception as error:  # Each of fsspec's back ends has errors of its own.
            attempt += 1
            cause = redact(f"{type(error).__name__}: {' '.join(str(error).split())}")
            if is_final(error) or attempt == ATTEMPTS:
                tries = f" in {attempt} attempts" if attempt > 1 else ""
                raise UserError(f"{redact(url)} could not be read{tries}. {cause}") from None
            if attempt == ATTEMPTS // 2:
                logging.getLogger(__name__).warning("%s does not answer, and is being retried. %s", redact(url), cause)
        time.sleep(FIRST_DELAY * 2 ** (attempt - 1) * random.uniform(1, 1.5))


def http_get(url: str, byte_range: str) -> Any:
    # fsspec's HTTP back end reports a 503 as a missing file, and cannot resume a stream.
    import requests

    headers = {"Range": f"bytes={byte_range}", "Accept-Encoding": "identity", "User-Agent": "herder"}
    response = requests.get(url, headers=headers, stream=True, timeout=TIMEOUT)
    if not response.ok and response.status_code != 416:
        response.close()
        response.raise_for_status()
    return response


def http_stat(response: Any) -> Stat:
    headers, ranged = response.headers, response.status_code != 200
    size = headers.get("Content-Range", "").rpartition("/")[2] if ranged else headers.get("Content-Length", "")
    return Stat(int(size) if size.isdigit() else None, headers.get("ETag") or headers.get("Last-Modified", ""), ranged)


def stat_of(info: dict[str, Any]) -> Stat:
    return Stat(info.get("size"), next((str(info[field]) for field in VERSION_FIELDS if info.get(field)), ""))


def stat_url(url: str) -> Stat:
    if is_http(url):
        # Not HEAD, which signed URLs refuse, and which does not show whether ranges work.
        with http_get(url, "0-0") as response:
            return http_stat(response)
    import fsspec

    filesystem, path = fsspec.url_to_fs(url)
    return stat_of(filesystem.info(path))


class ResumingStream(io.RawIOBase):
    def __init__(self, url: str, size: int | None, version: str) -> None:
        self._url, self._size, self._version = url, size, version
        self._position = 0
        self._connection: IO[bytes] | None = None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence == io.SEEK_END and self._size is None:
            self._size = retry(self._url, lambda: stat_url(self._url)).size
            if self._size is None:
                raise UserError(f"{redact(self._url)}: the server does not tell the file's size. Download it first.")
        position = offset + (0, self._position, self._size or 0)[whence]
        if position != self._position:
            self._disconnect()
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        if self._size is not None and self._position >= self._size:
            return 0
        data = retry(self._url, lambda: self._read(len(buffer)))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def close(self) -> None:
        self._disconnect()
        super().close()

    def _read(self, size: int) -> bytes:
        try:
            self._connection = self._connection or self._connect()
            data = self._connection.read(size)
            if not data and self._size is not None:
                raise ConnectionError(f"the stream ended at byte {self._position:,} of {self._size:,}")
            return data
        except Exception:
            self._disconnect()
            raise

    def _connect(self) -> IO[bytes]:
        if not is_http(self._url):
            import fsspec

            # An archive's file system closes its files once nothing refers to it.
            self._filesystem, path = fsspec.url_to_fs(self._url)
            self._connection = stream = self._filesystem.open(path, "rb")
            if hasattr(stream, "details"):
                self._check(stat_of(stream.details))
            stream.seek(self._position)
            return stream
        response = http_get(self._url, f"{self._position}-")
        self._connection = stream = response.raw
        self._check(stat := http_stat(response))
        if response.status_code == 416:
            return io.BytesIO()
        unwanted = 0 if stat.seekable else self._position
        while unwanted and (data := stream.read(min(unwanted, 1 << 20))):
            unwanted -= len(data)
        return stream

    def _check(self, stat: Stat) -> None:
        if self._version and stat.version and stat.version != self._version:
            raise UserError(f"{redact(self._url)} changed while it was being read. Run the command again.")
        self._version = self._version or stat.version
        self._size = stat.size if self._size is None else self._size

    def _disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()
