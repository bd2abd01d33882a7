"""Between Arrow, NumPy and Numba."""

import secrets
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa
import xxhash
from numba import njit

from ..core.storage import user_cache

# A kernel that allocates nothing needs no reference counts, which Numba would keep at every call and slice.
kernel = njit(cache=True, nogil=True, _nrt=False)  # type: ignore[call-overload]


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


def as_lists(values: np.ndarray, bounds: np.ndarray) -> pa.Array:
    return pa.LargeListArray.from_arrays(bounds, pa.array(values))


def from_lists(column: pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray]:
    """The values, and where each row's begin. A null has none."""
    lists = column.combine_chunks()
    bounds = np.concatenate([[0], np.cumsum(lists.value_lengths().fill_null(0).to_numpy())])
    return lists.flatten().to_numpy(), bounds


@kernel
def copy_runs(values: np.ndarray, bounds: np.ndarray, chosen: np.ndarray, found: np.ndarray) -> int:
    total = 0
    for run in range(len(chosen)):
        if chosen[run]:
            own, target = values[bounds[run] : bounds[run + 1]], found[total:]
            for index in range(len(own)):
                target[index] = own[index]
            total += len(own)
    return total


def chosen_runs(values: np.ndarray, bounds: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """The values of the runs that a mask has."""
    found = np.empty_like(values)
    return found[: copy_runs(values, bounds, chosen, found)]


def hashes(names: Iterable[str]) -> np.ndarray:
    return np.fromiter((xxhash.xxh3_64_intdigest(name.encode()) for name in names), np.uint64)


def label_hashes(labels: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """For a column with few distinct values."""
    coded = (labels.combine_chunks() if isinstance(labels, pa.ChunkedArray) else labels).dictionary_encode()
    return hashes(coded.dictionary.to_pylist())[coded.indices.to_numpy()]


def run_starts(*columns: np.ndarray) -> np.ndarray:
    """For sorted rows, a mask of those that differ from the one before."""
    first = np.ones(len(columns[0]), bool)
    first[1:] = np.any([column[1:] != column[:-1] for column in columns], axis=0)
    return first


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
