import importlib
import sys

KERNEL = """
from herder.pipelines.kernels import kernel
from stale_parts import scaled

@kernel
def twice(value):
    return 2 * scaled(value)
"""
PARTS = (
    "from numba import njit\nFACTOR = {}\n@njit(inline='always')\ndef scaled(value):\n    return FACTOR * value + {}\n"
)


def test_a_kernel_is_cached_until_what_it_takes_from_another_file_changes(tmp_path, monkeypatch):
    def loaded(factor, term):
        (tmp_path / "stale_parts.py").write_text(PARTS.format(factor, term))
        twice = importlib.import_module("stale_kernel").twice
        found = twice(1), bool(twice.stats.cache_hits)
        del sys.modules["stale_parts"], sys.modules["stale_kernel"]
        return found

    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "stale_kernel.py").write_text(KERNEL)
    assert [loaded(3, 0), loaded(3, 0), loaded(4, 0), loaded(4, 1)] == [(6, False), (6, True), (8, False), (10, False)]
