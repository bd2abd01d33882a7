import datasketch
import numpy as np
import pyarrow as pa
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from herder.core.recipe.corpus import MinHash
from herder.pipelines.dedup.components import both_ways, star
from herder.pipelines.dedup.minhash import shingle_hash, signatures
from herder.pipelines.dedup.verify import verify
from herder.pipelines.text.segment import segment


def signed(texts):
    return signatures(segment(pa.array(texts)), MinHash())


def matches(texts, languages=0, scopes=0):
    salts = (np.broadcast_to(np.array(own, np.uint64), len(texts)) for own in (languages, scopes))
    return verify(signed(texts), *salts, MinHash())[0].tolist()


def test_signatures_equal_datasketchs(prose):
    words = segment(pa.array([text := prose(200)])).words
    oracle = datasketch.MinHash(112, hashfunc=int, scheme="affine32")
    oracle.update_batch([shingle_hash(words, start, start + 5) >> 32 for start in range(196)])
    assert signed([text])[0, :112].tolist() == oracle.hashvalues.tolist()


def test_a_chain_of_small_edits_does_not_join_its_ends(prose):
    words = prose(2000).split()
    chain = [" ".join(words[start : start + 1000]) for start in range(0, 1000, 25)]
    found = matches(chain)
    assert 5 <= found.count(-1) <= 10
    assert all(found[match] == -1 and link - match < 10 for link, match in enumerate(found) if match >= 0)


def test_copies_meet_within_a_language_or_when_it_is_in_doubt(prose):
    assert matches([prose()] * 4, languages=[5, 6, 0, 6]) in ([-1, -1, 0, 1], [-1, -1, 1, 1])
    assert matches([prose()] * 3, scopes=[5, 6, 5]) == [-1, -1, 0]


def test_no_page_of_a_template_goes_for_a_match_just_under_a_half(prose):
    template = prose(104)
    assert set(matches([f"{template} x{number} {prose(50)}" for number in range(30_000)])) == {-1}


def test_texts_of_one_shingle_do_not_collide():
    found = signed([f"page {number}" for number in range(300_000)])
    assert len(np.unique(found[:, 0])) < len(found) == len({row.tobytes() for row in found})


def test_stars_find_scipys_components_without_adding_edges():
    chance, path = np.random.default_rng(0), np.arange(3000, 4000)
    one, other = (np.concatenate([chance.integers(0, 3000, 1500), own]) for own in (path[1:], path[:-1]))
    one, other = one[one != other], other[one != other]
    labels = connected_components(coo_array((np.ones(len(one)), (one, other)), (4000, 4000)), directed=False)[1]
    edges = both_ways(one, other)
    for number in range(40):
        parts = [star(tuple(own[edges[0] % 7 == part] for own in edges), number % 2 == 0) for part in range(7)]
        edges = tuple(map(np.concatenate, zip(*(sent for sent, _ in parts), strict=True)))
        assert len(edges[0]) <= 2 * len(one)
        if all(members for _, members in parts):
            break
    found = {node: centre for _, members in parts for node, centre in zip(*members, strict=True)}
    assert found == {node: np.argmax(labels == labels[node]) for node in {*one, *other}}
