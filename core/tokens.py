"""Token shards: Megatron's `.bin` and `.idx`, with a `.parquet` that describes each document."""

import struct
from pathlib import Path

import numpy as np

from .storage import atomically

HEADER = struct.Struct("<9sQBQQ")
MAGIC = b"MMIDIDX\x00\x00"
DTYPES: dict[int, np.dtype] = {4: np.dtype("<i4"), 8: np.dtype("<u2")}


def token_dtype(vocabulary: int) -> np.dtype:
    return DTYPES[8 if vocabulary <= 1 << 16 else 4]


def write_index(path: Path, lengths: np.ndarray, dtype: np.dtype) -> None:
    """Each document is one of Megatron's sequences."""
    code = next(code for code, known in DTYPES.items() if known == dtype)
    starts = np.cumsum(lengths, dtype="<i8") - lengths
    with atomically(path) as partial, partial.open("wb") as file:
        file.write(HEADER.pack(MAGIC, 1, code, len(lengths), len(lengths) + 1))
        file.write(lengths.astype("<i4").tobytes())
        file.write((starts * dtype.itemsize).astype("<i8").tobytes())
        file.write(np.arange(len(lengths) + 1, dtype="<i8").tobytes())


def read_index(path: Path) -> tuple[np.ndarray, np.dtype]:
    """The length of each document, and the type of the tokens."""
    with path.open("rb") as file:
        _, _, code, count, _ = HEADER.unpack(file.read(HEADER.size))
        return np.frombuffer(file.read(4 * count), "<i4"), DTYPES[code]
