import struct
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from herder.core.mix import Interleaved, Shards, Stream, dealt
from herder.core.tokens import token_dtype, write_index

DOMAINS = ["code", "general", "math"]
WEIGHTS = {"code": 0.17, "general": 0.58, "math": 0.25}


@pytest.fixture
def shards(tmp_path):
    """Document n is n + 1 copies of the token n. Every tenth is held out."""
    for shard, numbers in enumerate(np.arange(60).reshape(2, 30)):
        np.repeat(numbers, numbers + 1).astype("<u2").tofile(tmp_path / f"{shard}.bin")
        write_index(tmp_path / f"{shard}.idx", numbers + 1, token_dtype(60))
        table = pa.table({"domain": [DOMAINS[n % 3] for n in numbers], "lot": numbers % 10 / 10})
        pq.write_table(table, tmp_path / f"{shard}.parquet")
    return Shards(tmp_path, validation=0.05)


def mixed(shards, starts=None):
    streams = {name: Stream(shards, documents, 0, name) for name, documents in shards.train.items()}
    return Interleaved(streams, WEIGHTS, 16, starts or {})


def test_the_index_is_megatrons(tmp_path):
    write_index(tmp_path / "a.idx", np.array([3, 2]), token_dtype(128_256))
    expected = b"MMIDIDX\0\0" + struct.pack("<QBQQ2i2q3q", 1, 4, 2, 3, 3, 2, 0, 12, 0, 1, 2)
    assert (tmp_path / "a.idx").read_bytes() == expected


def test_an_epoch_has_every_training_token_once_and_the_next_has_another_order(shards):
    stream = Stream(shards, shards.train["code"], 0, "code")
    (first, positions), (second, _) = stream.read(0, stream.size), stream.read(stream.size, stream.size)
    assert Counter(first.tolist()) == Counter(second.tolist()) == {n: n + 1 for n in range(0, 60, 3) if n % 10}
    assert first.tolist() != second.tolist()
    assert (positions[1:] == 0).tolist() == (first[1:] != first[:-1]).tolist()


def test_jumping_to_a_step_equals_going_there():
    weights, counts = np.array([0.5, 0.25, 0.17, 0.08]), np.zeros(4, int)
    for step in range(2000):
        assert dealt(weights, step).tolist() == counts.tolist()
        assert np.abs(counts - weights * step).max() < 1
        counts[np.argmin((counts + 0.5) / weights)] += 1


def test_shares_hold_in_any_window_and_any_sequence_can_be_read_first(shards):
    tokens, _ = mixed(shards).read(0, 1500)
    for start in (0, 137, 500):
        shares = np.bincount(tokens[start : start + 1000, :-1].ravel() % 3) / 16_000
        assert shares == pytest.approx(list(WEIGHTS.values()), abs=0.002)
    assert (mixed(shards).read(777, 5)[0] == tokens[777:782]).all()


def test_a_later_phase_goes_on_where_the_earlier_stopped(shards):
    later = mixed(shards, mixed(shards).cursors(100))
    assert (later.read(0, 100)[0] == mixed(shards).read(100, 100)[0]).all()
