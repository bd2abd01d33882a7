"""One step of attention on the CPU, read from the cache in place."""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from typing import Any

import numba
import numpy as np

jit = numba.njit(nogil=True, fastmath=True, cache=True, error_model="numpy")
# The series of 2^x, which on [-1/2, 1/2] is within fp32's rounding by here.
C1, C2, C3, C4, C5, C6 = (np.float32(math.log(2) ** n / math.factorial(n)) for n in range(1, 7))
FLOOR = np.float32(-60)


@jit
def softmax(row: Any, exponents: Any) -> None:
    """Of scores in bits. The C library's exp would take one value at a time, and as long as all the rest."""
    # The compiler vectorises the maximum of integers only. With the sign bit's order mended, they sort as floats do.
    patterns, largest = row.view(np.int32), np.int32(-(2**31))
    for n in range(len(row)):
        largest = max(largest, np.int32(patterns[n] ^ (patterns[n] >> 31 & 0x7FFFFFFF)))
    top, total = np.int32(largest ^ (largest >> 31 & 0x7FFFFFFF)).view(np.float32), np.float32(0)
    for n in range(len(row)):
        bits = row[n] - top if row[n] - top > FLOOR else FLOOR
        whole = np.floor(bits + np.float32(0.5))
        x = bits - whole
        row[n] = np.float32(1) + x * (C1 + x * (C2 + x * (C3 + x * (C4 + x * (C5 + x * C6)))))
        exponents[n] = (np.int32(whole) + 127) << 23
    scales = exponents.view(np.float32)
    for n in range(len(row)):
        row[n] *= scales[n]
        total += row[n]
    for n in range(len(row)):
        row[n] /= total


@cache
def compiled(group: int, key_channels: int, value_channels: int) -> Any:
    """With the sizes as constants, the inner loops become vector instructions. Each takes four tokens at once."""

    @jit
    def attend(queries: Any, keys: Any, values: Any, spans: Any, out: Any) -> None:
        room = (spans[:, 1] + spans[:, 3]).max() + 3
        places, exponents = np.empty(room, np.uint64), np.empty(room, np.int32)
        weights = np.empty((queries.shape[1], room), np.float32)
        for sample in range(len(spans)):
            prompt, shared, own, added = spans[sample]
            length = shared + added
            for n in range(length + 3):
                places[n] = prompt + n if n < shared else own + min(n - shared, added - 1)
            for n in range(0, length, 4):
                a, b, c, d = places[n], places[n + 1], places[n + 2], places[n + 3]
                for head in range(queries.shape[1]):
                    kv = np.uint64(head // group)
                    at_a = at_b = at_c = at_d = np.float32(0)
                    for channel in range(key_channels):
                        query = queries[sample, head, channel]
                        at_a += query * keys[a, kv, channel]
                        at_b += query * keys[b, kv, channel]
                        at_c += query * keys[c, kv, channel]
                        at_d += query * keys[d, kv, channel]
                    weights[head, n], weights[head, n + 1] = at_a, at_b
                    weights[head, n + 2], weights[head, n + 3] = at_c, at_d
            for head in range(queries.shape[1]):
                softmax(weights[head, :length], exponents)
            weights[:, length : length + 3] = 0
            for n in range(0, length, 4):
                a, b, c, d = places[n], places[n + 1], places[n + 2], places[n + 3]
                for head in range(queries.shape[1]):
                    kv = np.uint64(head // group)
                    at_a, at_b = weights[head, n], weights[head, n + 1]
                    at_c, at_d = weights[head, n + 2], weights[head, n + 3]
                    for channel in range(value_channels):
                        first = at_a * values[a, kv, channel] + at_b * values[b, kv, channel]
                        second = at_c * values[c, kv, channel] + at_d * values[d, kv, channel]
                        out[sample, head, channel] += first + second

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
    queries = queries * np.float32(1 / math.log(2))
    # Threads get runs of samples with about as many tokens to read.
    work = np.cumsum(spans[:, 1] + spans[:, 3])
    cuts = sorted({0, *np.searchsorted(work, work[-1] * np.arange(1, threads) / threads).tolist(), len(spans)})
    own, *rest = ((queries[a:b], keys, values, spans[a:b], out[a:b]) for a, b in pairwise(cuts))
    others = [workers(threads).submit(kernel, *share) for share in rest]
    kernel(*own)
    for other in others:
        other.result()
    return out
