import datasketch
import numpy as np
import pyarrow as pa

from herder.core.recipe.corpus import MinHash
from herder.pipelines.dedup.minhash import permutations, shingle_hash, signatures, verify
from herder.pipelines.text.segment import segment


def test_signatures_equal_datasketchs(prose):
    found = segment(pa.array([prose(200)]))
    oracle = datasketch.MinHash(112, hashfunc=int, scheme="affine32")
    oracle.update_batch([shingle_hash(found.words, start, start + 5) for start in range(196)])
    assert signatures(found, 5, permutations(112))[0].tolist() == oracle.hashvalues.tolist()


def test_a_chain_of_small_edits_does_not_join_its_ends():
    chain = np.tile(np.arange(112, dtype=np.uint32), (5, 1))
    for link in range(1, 5):
        chain[link, : 20 * link] += 1000
    assert verify(chain, np.zeros(5, np.uint64), MinHash()).tolist() == [-1, 0, -1, 2, -1]
    assert verify(chain, np.arange(5, dtype=np.uint64) << np.uint64(40), MinHash()).tolist() == [-1] * 5
