"""Between Arrow and NumPy. Lists and texts are flat arrays, with the bounds of each row."""

import secrets
import shutil
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..core.lots import hashes
from ..core.storage import user_cache


def fixed(array: np.ndarray) -> np.ndarray:
    """Contiguous and read-only, as Arrow's arrays are. Numba would compile a kernel again for any other kind."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


def as_column(matrix: np.ndarray) -> pa.Array:
    size, data = matrix.shape[1] * matrix.itemsize, pa.py_buffer(np.ascontiguousarray(matrix).ravel())
    return pa.FixedSizeBinaryArray.from_buffers(pa.binary(size), len(matrix), [None, data])


def as_matrix(column: pa.ChunkedArray, kind: type = np.uint32) -> np.ndarray:
    array, width = column.combine_chunks(), column.type.byte_width // np.dtype(kind).itemsize
    flat: np.ndarray = np.frombuffer(array.buffers()[1] or b"", kind, (array.offset + len(array)) * width)
    return flat[array.offset * width :].reshape(-1, width)


def bounds_of(sizes: np.ndarray) -> np.ndarray:
    """Where each of some consecutive ranges begins, and where the last ends."""
    return np.cumulative_sum(sizes, dtype=np.int64, include_initial=True)


def list_rows(lists: pa.Array) -> np.ndarray:
    """For each value of the flattened lists, its row."""
    return np.repeat(np.arange(len(lists)), lists.value_lengths().fill_null(0))


def pieces_of(sizes: np.ndarray, most: int) -> list[slice]:
    """Runs of rows whose sizes add up to about `most`."""
    firsts = np.unique(bounds_of(sizes)[:-1] // most, return_index=True)[1].tolist()
    return [slice(first, end) for first, end in pairwise([*firsts, len(sizes)])]


def owners(bounds: np.ndarray) -> np.ndarray:
    """For each item, the number of the range that holds it."""
    return np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))


def buffers(texts: pa.Array | pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray]:
    """The texts' bytes, and where each begins."""
    if isinstance(texts, pa.ChunkedArray):  # Combining copies even one chunk.
        texts = texts.chunk(0) if texts.num_chunks == 1 else texts.combine_chunks()
    texts = texts.cast(pa.large_string())
    _, offsets, data = texts.buffers()
    bounds = np.frombuffer(offsets, np.int64)[texts.offset : texts.offset + len(texts) + 1]
    return fixed(np.frombuffer(data or b"", np.uint8)[bounds[0] : bounds[-1]]), bounds - bounds[0]


def flat_spans(spans: pa.ChunkedArray) -> tuple[np.ndarray, ...]:
    """The text, start, end and kind of every span."""
    lists = spans.combine_chunks()
    return list_rows(lists), *(field.to_numpy().astype(np.int64) for field in lists.flatten().flatten())


def as_lists(values: np.ndarray, bounds: np.ndarray) -> pa.Array:
    return pa.LargeListArray.from_arrays(bounds, pa.array(values))


def from_lists(column: pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray]:
    """The values, and where each row's begin. A null has none."""
    lists = column.combine_chunks()
    return lists.flatten().to_numpy(), bounds_of(lists.value_lengths().fill_null(0).to_numpy())


def label_hashes(labels: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """For a column with few distinct values."""
    coded = (labels.combine_chunks() if isinstance(labels, pa.ChunkedArray) else labels).dictionary_encode()
    return hashes(coded.dictionary.to_pylist())[coded.indices.to_numpy()]


def run_starts(*columns: np.ndarray) -> np.ndarray:
    """For sorted rows, a mask of those that differ from the one before."""
    first = np.ones(len(columns[0]), bool)
    first[1:] = np.any([column[1:] != column[:-1] for column in columns], axis=0)
    return first


def repeated(keys: np.ndarray) -> pa.Array:
    """A mask of the keys that stand more than once."""
    ranked = np.sort(keys)
    return pc.is_in(keys, pa.array(ranked[~run_starts(ranked)]))


def run_heads(first: np.ndarray) -> np.ndarray:
    """For each row, the first of its run."""
    return np.flatnonzero(first)[np.cumsum(first) - 1]


def cached_arrays(name: str, make: Callable[[], dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """A library's tables, unpacked once for this user and then mapped, so that all workers share one copy."""
    folder = user_cache() / name
    if not folder.is_dir():
        arrays, partial = make(), Path(f"{folder}-{secrets.token_hex(4)}")
        try:
            partial.mkdir(parents=True)
            for key, array in arrays.items():
                np.save(partial / key, array)
            partial.rename(folder)
        except OSError:  # The home is read-only, or another worker was first.
            shutil.rmtree(partial, ignore_errors=True)
            return {key: fixed(array) for key, array in arrays.items()}
    return {path.stem: np.asarray(np.load(path, mmap_mode="r")) for path in folder.glob("*.npy")}
