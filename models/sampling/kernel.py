"""One step of attention on the CPU, read from the cache in place."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numba
import numpy as np


@cache
def compiled(group: int, key_channels: int, value_channels: int) -> Any:
    """With the sizes as constants, the inner loops are unrolled into vector instructions."""

    @numba.njit(nogil=True, fastmath=True, cache=True, error_model="numpy")
    def attend(queries: Any, keys: Any, values: Any, spans: Any, out: Any, first: int, stride: int) -> None:
        heads = keys.shape[1]
        longest = (spans[:, 1] + spans[:, 3]).max()
        weights = np.empty((heads * group, longest), np.float32)
        for sample in range(len(spans) * first // stride, len(spans) * (first + 1) // stride):
            prompt, shared, own, added = spans[sample]
            for seen in range(shared + added):
                place = prompt + seen if seen < shared else own + seen - shared
                for head in range(heads):
                    for member in range(group):
                        score = np.float32(0)
                        for channel in range(key_channels):
                            score += queries[sample, head * group + member, channel] * keys[place, head, channel]
                        weights[head * group + member, seen] = score
            for head in range(heads * group):
                row = weights[head, : shared + added]
                top, total = row.max(), np.float32(0)
                for seen in range(shared + added):
                    row[seen] = np.exp(row[seen] - top)
                    total += row[seen]
                summed = out[sample, head]
                for seen in range(shared + added):
                    place = prompt + seen if seen < shared else own + seen - shared
                    weight, value = row[seen] / total, values[place, head // group]
                    for channel in range(value_channels):
                        summed[channel] += weight * value[channel]

    return attend


@cache
def workers(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads)


def attend_in_place(
    queries: np.ndarray, keys: np.ndarray, values: np.ndarray, spans: np.ndarray, threads: int
) -> np.ndarray:
    """Each row of `spans` is the start and length of a sample's prompt, and then of its own tokens."""
    kernel = compiled(queries.shape[1] // keys.shape[1], keys.shape[2], values.shape[2])
    out = np.zeros((*queries.shape[:2], values.shape[2]), np.float32)
    others = [workers(threads).submit(kernel, queries, keys, values, spans, out, n, threads) for n in range(1, threads)]
    kernel(queries, keys, values, spans, out, 0, threads)
    for other in others:
        other.result()
    return out
