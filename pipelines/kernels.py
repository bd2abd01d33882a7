"""Numba's decorators, with a cache that notices changes in other files."""

from collections.abc import Callable, Iterator
from typing import Any, cast

import numpy as np
import xxhash
from numba import njit
from numba.extending import is_jitted


def compiled_in(function: Callable[..., Any]) -> Iterator[bytes]:
    """The constants and the compiled functions that a function names, which become part of its machine code."""
    for value in map(function.__globals__.get, function.__code__.co_names):
        if value is not None and is_jitted(value):
            code = value.py_func.__code__
            yield from (code.co_code, repr(code.co_consts).encode(), *compiled_in(value.py_func))
        elif isinstance(value, int | float | tuple | np.generic | np.ndarray):
            yield repr(np.asarray(value).tolist()).encode()


def compiled[Function: Callable[..., Any]](**options: Any) -> Callable[[Function], Function]:
    """What the function calls must be defined before it."""

    def decorate(function: Function) -> Function:
        # Numba compares only the function's own file with its cache, whose files it names after the function.
        function.__qualname__ += "_" + xxhash.xxh32_hexdigest(b" ".join(compiled_in(function)))
        return cast(Function, njit(cache=True, **options)(function))

    return decorate


# A kernel that allocates nothing needs no reference counts, which Numba would keep at every call and slice.
kernel = compiled(nogil=True, _nrt=False)
