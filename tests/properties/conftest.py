"""Each property is tried on seeded random examples. `HERDER_EXAMPLES=50` tries fifty times as many."""

import os
import random

import pytest


@pytest.fixture
def examples():
    """Yield a generator of random numbers for each example. The output of a test that fails ends with its seed."""

    def seeded(count):
        for seed in range(count * int(os.environ.get("HERDER_EXAMPLES", "1"))):
            print("seed", seed)
            yield random.Random(seed)

    return seeded
