import json
import re
import struct
import tracemalloc
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from herder.core.artifacts import Source
from herder.core.errors import UserError
from herder.core.mix import Mixture, index, streams
from herder.core.mix.dealing import deal, dealt, grow
from herder.core.recipe.load import load_recipe
from herder.core.tokens import token_dtype, write_index
from herder.core.workspace import Workspace
from herder.flows.mixes import make_mixes

WEIGHTS = {"general": 0.58, "math": 0.25, "code": 0.17}
LENGTH = 32


def write_shards(folder, table, count):
    """Document n is made of the token n, so every token says where it came from."""
    folder.mkdir()
    for shard, rows in enumerate(np.array_split(np.arange(len(table)), count)):
        lengths = table["length"].to_numpy()[rows]
        np.repeat(rows, lengths).astype("<i4").tofile(folder / f"{shard:03}.bin")
        write_index(folder / f"{shard:03}.idx", lengths, token_dtype(10**6))
        pq.write_table(table.take(rows).drop_columns("length"), folder / f"{shard:03}.parquet")


class Corpus:
    def __init__(self, folder, size=3000, shards=6, columns=None):
        chance, self.folder = np.random.default_rng(0), folder
        self.domain = chance.choice(list(WEIGHTS), size, p=[0.8, 0.05, 0.15])
        self.language = chance.choice(["en", "de", "fr"], size, p=[0.7, 0.2, 0.1])
        self.source = np.array([f"{'wiki' if n < size // 5 else 'web'}/{n // 500}.jsonl" for n in range(size)])
        self.topic = chance.choice(["sports", "arts & crafts", "science"], size, p=[0.6, 0.3, 0.1])
        # Each language's scores have a range of their own, and code has none.
        self.quality = np.where(self.domain == "code", np.nan, chance.random(size) + (self.language == "de"))
        self.length = chance.integers(2, 20, size) * np.where(self.domain == "code", 8, 1)
        self.lot, self.benchmark_training = chance.random(size), np.where(chance.random(size) < 0.1, "a, line 1", None)
        names = columns or ["domain", "language", "source", "topic", "quality", "benchmark_training", "lot"]
        arrays = {name: pa.array(getattr(self, name), from_pandas=True) for name in [*names, "length"]}
        write_shards(folder / "tokens", pa.table(arrays), shards)

    def mixes(self, pretrain=None, **settings):
        recipe = load_recipe(None, [{"mix": {"validation": 0.05} | settings, "pretrain": pretrain}])
        return make_mixes(Workspace(self.folder), recipe.mix, recipe.pretrain, Source(str(self.folder / "tokens"), "t"))

    def mixture(self, phase="initial", seed=0, **settings):
        return Mixture(self.mixes(**settings).phases[phase].path, self.folder / "tokens", seed)

    def read(self, count=3000, **settings):
        return self.mixture(**settings).sequences(LENGTH).read(0, count)[0][:, :-1]


@pytest.fixture
def corpus(tmp_path):
    return Corpus(tmp_path)


def windows(chosen):
    """The share of the tokens that are chosen, in every window of 1,000 sequences."""
    return np.convolve(chosen.mean(1), np.ones(1000) / 1000, "valid")


def test_the_index_is_megatrons(tmp_path):
    write_index(tmp_path / "a.idx", np.array([3, 2]), token_dtype(128_256))
    expected = b"MMIDIDX\0\0" + struct.pack("<QBQQ2i2q3q", 1, 4, 2, 3, 3, 2, 0, 12, 0, 1, 2)
    assert (tmp_path / "a.idx").read_bytes() == expected


@pytest.mark.parametrize("one_block", [1 << 16, 10])
def test_an_epoch_has_every_training_token_once_in_an_order_of_its_own(corpus, monkeypatch, one_block):
    monkeypatch.setattr(streams, "ONE_BLOCK", one_block)
    monkeypatch.setattr(index, "PARTITION_DOCUMENTS", 500)
    [stream], [reseeded] = (corpus.mixture(seed=s, weights={"general": 1}).sequences(8).streams for s in (0, 1))
    (first, positions), (second, _) = stream.read(0, stream.size), stream.read(stream.size, stream.size)
    own = np.flatnonzero((corpus.domain == "general") & (corpus.lot >= 0.05))
    assert Counter(first.tolist()) == Counter(second.tolist()) == dict(zip(own, corpus.length[own], strict=True))
    assert len({tuple(first), tuple(second), tuple(reseeded.read(0, stream.size)[0])}) == 3
    assert (positions[1:] == 0).tolist() == (first[1:] != first[:-1]).tolist()
    # A shuffle within shards, or through a buffer, would leave neighbours near each other.
    order = first[positions == 0]
    assert abs(np.corrcoef(order[:-1], order[1:])[0, 1]) < 0.08 and len(set(order[:50] // 500)) == 6


@pytest.mark.parametrize("weights", [[0.5, 0.25, 0.17, 0.08], [137] + [1] * 150, list(0.7 ** np.arange(30))])
def test_every_group_stays_within_two_sequences_of_its_share_and_any_place_can_be_jumped_to(weights):
    total, tree = grow([(weight, leaf) for leaf, weight in enumerate(weights)])
    for first in (0, 4_000_000_000):
        leaves, start = np.full(3000, -1), dealt(tree, first)
        for leaf, before, rows in deal(tree, first, range(3000)):
            leaves[rows] = leaf
            assert before == start[leaf]
        counts = np.cumsum(leaves[:, None] == np.arange(len(weights)), 0) + [start[n] for n in range(len(weights))]
        assert np.abs(counts - np.outer(first + np.arange(1, 3001), weights) / total).max() < 1.7
        assert dealt(tree, first + 1234) == dict(enumerate(counts[1233]))


def test_shares_are_of_tokens_and_hold_in_every_window(corpus):
    tokens = corpus.read(weights=WEIGHTS)
    for domain, weight in WEIGHTS.items():
        assert np.abs(windows(corpus.domain[tokens] == domain) - weight).max() < 0.005
    assert corpus.lot[tokens].min() >= 0.05


def test_groups_cross_any_facets_and_a_document_is_in_the_first_that_it_meets(corpus):
    weights = {"quality=low": 0, "source=wiki/* language=de|fr": 1, "topic=arts & crafts": 2, "math quality=high": 3}
    tokens = corpus.read(weights=weights | {"*": 4})
    ranks = np.full(len(corpus.lot), np.nan)
    for language in ("en", "de", "fr"):
        own = (corpus.language == language) & (corpus.domain != "code")
        ranks[own] = (corpus.quality[own].argsort().argsort() + 1) / own.sum()
    wiki = np.char.startswith(corpus.source, "wiki") & (corpus.language != "en")
    met = [ranks <= 0.4, wiki, corpus.topic == "arts & crafts", (corpus.domain == "math") & (ranks > 0.8)]
    groups = np.select(met, range(4), 4)[tokens]
    assert (groups == groups[:, :1]).all()
    for group in range(5):
        assert np.abs(windows(groups == group) - group / 10).max() < 0.005


@pytest.mark.parametrize("weights", [WEIGHTS, {}])
def test_topic_caps_hold_and_leave_the_weights_alone(corpus, weights):
    tokens = corpus.read(weights=weights, topic_caps={"sports": 0.2, "*": 0.5})
    for topic, share in {"sports": 0.2, "arts & crafts": 0.5, "science": 0.3}.items():
        assert np.abs(windows(corpus.topic[tokens] == topic) - share).max() < 0.005
    for domain, weight in weights.items():
        assert np.abs(windows(corpus.domain[tokens] == domain) - weight).max() < 0.005


def test_any_rank_enters_at_any_step_and_a_later_phase_goes_on_from_the_earlier(corpus):
    def fresh(starts=None):
        return corpus.mixture(weights=WEIGHTS).sequences(LENGTH, starts)

    tokens, positions = fresh().read(0, 1000)
    ranks = [fresh().batch(77, 10, rank, 4) for rank in range(4)]
    assert (np.concatenate(ranks, 1) == [tokens[770:780], positions[770:780]]).all()
    assert not positions[:, 0].any() and ((positions[:, 1:] == 0) == (tokens[:, 1:] != tokens[:, :-1])).all()
    later = corpus.mixture("long_context", weights=WEIGHTS, long_context={"code": 1})
    code = tokens[100:][corpus.domain[tokens[100:, 0]] == "code"]
    assert (later.sequences(LENGTH, fresh().cursors(100)).read(0, 20)[0] == code[:20]).all()


def test_annealing_leaves_out_what_holds_a_training_set(corpus):
    settings = {"weights": WEIGHTS, "annealing": WEIGHTS}
    assert set(corpus.benchmark_training[corpus.read(**settings)].ravel()) == {None, "a, line 1"}
    assert set(corpus.benchmark_training[corpus.read(phase="annealing", **settings)].ravel()) == {None}


def test_each_group_has_its_own_held_out_documents(corpus):
    held_out = corpus.mixture(weights={"language=de": 1}).validation()
    assert held_out.keys() == {"language=de", *WEIGHTS}
    tokens, _ = held_out["language=de"].read(0, held_out["language=de"].size)
    assert set(tokens) == set(np.flatnonzero((corpus.language == "de") & (corpus.lot < 0.05)))


def test_the_largest_budget_is_the_one_that_the_error_gives(corpus):
    supply = corpus.length[(corpus.domain == "math") & (corpus.lot >= 0.05)].sum()
    largest = int(supply * 3 / 0.25)
    assert corpus.mixes(weights=WEIGHTS, max_epochs=3, budget=largest).budget.metrics["epochs"] == pytest.approx(3)
    with pytest.raises(UserError, match=f"math.*allows {largest:,} tokens"):
        corpus.mixes(weights=WEIGHTS, max_epochs=3, budget=largest + 1)


def test_a_budget_is_split_where_the_mix_changes(corpus):
    changes = [{"after": 300, "weights": {"code": 1}}, {"after": 5000, "weights": {"math": 1}}]
    assert corpus.mixes(changes=changes, budget="1K").budget.metrics["budgets"] == {"initial": 300, "after_300": 700}


def test_epochs_add_up_over_phases_whose_groups_overlap(corpus):
    pretrain = {"initial": {"tokens": 2048, "ramp": [{"batch_tokens": 32, "length": 32}]}, "long_context": None}
    mixes = corpus.mixes(pretrain | {"annealing": {"tokens": 4096}}, weights={"math": 1}, annealing={"language=de": 1})
    trained, german = corpus.lot >= 0.05, (corpus.language == "de") & ~corpus.benchmark_training.astype(bool)
    expected = (
        2048 / corpus.length[trained & (corpus.domain == "math")].sum() + 4096 / corpus.length[trained & german].sum()
    )
    assert mixes.budget.metrics["epochs"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"weights": {"language=ja": 1}}, "Its language is one of: de, en, fr"),
        ({"weights": {"*": 1, "math": 1}}, "asks for math"),
        ({"weights": {"lang=de": 1}}, "conditions such as"),
        ({"annealing": {"quality=best": 1}}, "none of low, medium, high"),
        ({"topic_caps": {"sport": 0.1}}, "topics are: arts & crafts, science, sports"),
        ({"topic_caps": 0.3}, "cannot hold"),
    ],
)
def test_a_mix_that_cannot_be_had_is_refused_with_the_cause(corpus, settings, message):
    with pytest.raises(UserError, match=re.escape(message)):
        corpus.mixes(**settings)


def test_shards_that_have_only_a_domain_and_a_lot_still_mix(tmp_path):
    old = Corpus(tmp_path, columns=["domain", "lot"])
    tokens = old.read(phase="annealing", annealing={"general quality=high|unscored": 3, "code": 1})
    assert (old.domain[tokens] == "code").mean() == 0.25
    with pytest.raises(UserError, match="no document has a topic"):
        old.mixes(topic_caps=0.1)


def test_a_mix_refuses_other_shards_than_its_own(corpus):
    mix = corpus.mixes().phases["initial"].path
    (corpus.folder / "tokens" / next(iter(json.loads((mix / "mix.json").read_text())["shards"]))).write_bytes(b"")
    with pytest.raises(UserError, match="cut short"):
        Mixture(mix, corpus.folder / "tokens")


def test_memory_follows_a_partition_and_not_the_corpus(tmp_path, monkeypatch):
    monkeypatch.setattr(index, "PARTITION_DOCUMENTS", 5000)
    large = Corpus(tmp_path, 300_000, 60, ["domain", "lot"])
    large.mixture(validation=0.1)  # Imports are not the mix's memory.
    tracemalloc.start()
    large.read(20)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 300_000 * streams.DOCUMENT.itemsize / 2
