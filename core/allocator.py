"""glibc gives large blocks back to the system at once, and the next array then faults all its pages in again."""

import ctypes
import platform

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def keep_freed_memory(block: int = 32 << 20, total: int = 64 << 20) -> None:
    """Keep freed blocks of up to a size, and up to a total or -1. The defaults are the most of glibc's own tuning."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, block)
        libc.mallopt(M_TRIM_THRESHOLD, total)


def return_freed_memory() -> None:
    if platform.libc_ver()[0] == "glibc":
        keep_freed_memory()
        ctypes.CDLL(None).malloc_trim(0)
