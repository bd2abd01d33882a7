"""A file's bytes, decompressed in bounded memory, with every break in them noticed."""

import sys
from collections import deque
from collections.abc import Callable, Generator, Iterator
from functools import cache
from typing import IO, Any, NamedTuple

READ_BYTES = 1 << 16
PIECE_BYTES = 1 << 20
REWIND_BYTES = 1 << 18
MAX_FALSE_STARTS = 100
BOMB_BYTES = 1 << 26
BOMB_RATIO = 100
CUT_OFF = "the file is cut off"
BOMB = "a compression bomb was skipped"


class Codec(NamedTuple):
    magic: bytes
    decompressor: Callable[[], Any]
    """Makes an object that decompresses one member, and has the methods of `lzma.LZMADecompressor`."""
    error: Any


@cache
def codec_of(compression: str) -> Codec:
    if compression == "gz":
        from isal import igzip_lib

        return Codec(b"\x1f\x8b\x08", lambda: igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_GZIP), igzip_lib.IsalError)
    if compression == "zst":
        from compression import zstd

        return Codec(b"\x28\xb5\x2f\xfd", zstd.ZstdDecompressor, zstd.ZstdError)
    if compression == "xz":
        import lzma

        return Codec(b"\xfd7zXZ\0", lzma.LZMADecompressor, lzma.LZMAError)
    if compression == "bz2":
        import bz2

        return Codec(b"BZh", bz2.BZ2Decompressor, OSError)
    import lz4.frame

    return Codec(b"\x04\x22\x4d\x18", lz4.frame.LZ4FrameDecompressor, RuntimeError)


class Unpacked:
    """The content of the bytes `start` to `end` of a stream, which stands at `start`.

    Reads stop short at damage as they do at the end. `resume` tells which it was, and goes on with the next member.
    The standard library's compressed files can do neither that nor give back what came before the damage.
    """

    def __init__(self, raw: IO[bytes], compression: str, start: int = 0, end: int | None = None) -> None:
        self.ahead = bytearray()
        """What has been unpacked and not yet taken."""
        self.position = start
        """`start` plus the number of bytes taken."""
        self._raw, self._compression, self._end = raw, compression, sys.maxsize if end is None else end
        self._fetched = self._consumed = start
        self._damage = ""
        self._abandon = False
        self._pieces = self._members(codec_of(compression)) if compression else iter(self._fetch, b"")

    @property
    def place(self) -> str:
        return f"near byte {self._consumed:,}" if self._compression else f"byte {self.position:,}"

    def fill(self, size: int) -> bool:
        """Unpack until `ahead` holds `size` bytes, and say whether it does."""
        while len(self.ahead) < size:
            if self._damage or (piece := next(self._pieces, None)) is None:
                return False
            if isinstance(piece, str):
                self._damage = piece
            else:
                self.ahead += piece
        return True

    def peek(self, size: int, offset: int = 0) -> bytes:
        self.fill(offset + size)
        return bytes(memoryview(self.ahead)[offset : offset + size])

    def read(self, size: int) -> bytes:
        data = self.peek(size)
        self._discard(len(data))
        return data

    def readline(self, limit: int) -> bytes:
        searched = 0
        while (newline := self.ahead.find(b"\n", searched, limit)) < 0:
            searched = len(self.ahead)
            if searched >= limit or not self.fill(searched + 1):
                return self.read(min(searched, limit))
        return self.read(newline + 1)

    def skip(self, size: int = sys.maxsize, until: bytes = b"") -> bool:
        """Pass over `size` bytes, or up to `until`, and say whether that place was reached."""
        position, consumed = self.position, self._consumed
        while True:
            stop = self.ahead.find(until) if until else position + size - self.position
            if 0 <= stop <= len(self.ahead):
                self._discard(stop)
                self._abandon = False
                return True
            self._discard(max(len(self.ahead) - len(until), 0))
            self._abandon = self.position - position > max(BOMB_BYTES, BOMB_RATIO * (self._consumed - consumed))
            if not self.fill(len(self.ahead) + 1):
                self._discard(len(self.ahead))
                return False

    def resume(self) -> str:
        """After a short read: what damage stopped it, or nothing at the end of the file."""
        self._discard(len(self.ahead))
        damage, self._damage, self._abandon = self._damage, "", False
        return damage

    def _discard(self, size: int) -> None:
        del self.ahead[:size]
        self.position += size

    def _fetch(self) -> bytes:
        data = self._raw.read(min(READ_BYTES, self._end - self._fetched))
        self._fetched += len(data)
        return data

    def _members(self, codec: Codec) -> Iterator[bytes | str]:
        """Pieces of content, and the cause of each break between them."""
        data, failures = b"", 0
        while data := data or self._fetch():
            # Tapes and xz pad with zeros.
            if not (data := data.lstrip(b"\0")):
                continue
            cause, data = yield from self._member(codec, data)
            if cause and not failures:
                yield cause
            failures = failures + 1 if cause else 0
            if cause:
                data = self._next_member(data[1:] if failures % MAX_FALSE_STARTS else b"", codec.magic)
            self._consumed = self._fetched - len(data)

    def _member(self, codec: Codec, data: bytes) -> Generator[bytes, None, tuple[str, bytes]]:
        """Returns the damage, if any, and the fetched bytes in which the next member may begin."""
        decompressor, recent = codec.decompressor(), deque([data], REWIND_BYTES // READ_BYTES)
        held: list[bytes] = []
        while True:
            try:
                piece = decompressor.decompress(data, PIECE_BYTES)
            except codec.error:
                return f"the data is not valid .{self._compression}", b"".join(recent)
            self._consumed, data = self._fetched, b""
            # The checksum comes last, so content is held back: nothing of a small, corrupt member gets out.
            if piece and sum(map(len, held)) >= PIECE_BYTES:
                yield from held
                held = []
            held += [piece] if piece else []
            if decompressor.eof:
                yield from held
                return "", decompressor.unused_data or b""
            if self._abandon:
                return BOMB, b"".join(recent)
            if decompressor.needs_input and not piece:
                if not (data := self._fetch()):
                    yield from held
                    return CUT_OFF, b"".join(recent)
                recent.append(data)

    def _next_member(self, data: bytes, magic: bytes) -> bytes:
        while (found := data.find(magic)) < 0:
            if not (more := self._fetch()):
                return b""
            data = data[-len(magic) :] + more
        return data[found:]
