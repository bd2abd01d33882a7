"""Packed rows against each sequence alone, under attention as the textbook gives it."""

from itertools import groupby
from types import SimpleNamespace

import numpy as np
import torch

from herder.core.chat import Encoded
from herder.core.inputs import find_model
from herder.core.mix.loader import Sequences
from herder.core.mix.streams import DOCUMENT, Stream
from herder.models.attention import Call, Trie
from herder.models.folders import load_policy
from herder.models.parallel.footprint import Cut
from herder.models.prefix import cut_passes, pack, token_log_probs
from herder.models.pretrain.batches import Rows, passes_of, shared_documents
from herder.models.pretrain.documents import Documents
from herder.models.trees import grow_tree


def random_call(chance, tokens, window=None):
    generator = torch.Generator().manual_seed(chance.randrange(1 << 30))
    parts = (torch.randn(tokens, heads, 4, generator=generator, requires_grad=True) for heads in (4, 2, 2))
    return Call(*parts, 0.5, window, 0.0)


def alone(call, places):
    query, key, value = (part[places] for part in call[:3])
    distance = torch.arange(len(query))[:, None] - torch.arange(len(query))
    scores = torch.einsum("qhc,khc->hqk", query, key.repeat_interleave(2, 1)) * call.scale
    weights = scores.masked_fill((distance < 0) | (distance >= (call.window or len(query))), -torch.inf).softmax(-1)
    return torch.einsum("hqk,khc->qhc", weights, value.repeat_interleave(2, 1))


def assert_same_with_gradients(call, found, expected):
    both = [(own, *torch.autograd.grad(own.sin().sum(), call[:3])) for own in (found, expected)]
    torch.testing.assert_close(*both, atol=1e-4, rtol=1e-4)


def related_sequences(chance):
    """Of few different tokens, so that some are equal, and some begin others."""
    sequences = [[]]
    for _ in range(chance.randint(1, 8)):
        start = chance.choice(sequences)[: chance.randrange(30)]
        sequences.append(start + chance.choices([5, 6, 7], k=chance.choice([0, 1, 4, 20])) or [5])
    return sequences[1:]


def test_each_path_of_a_trie_attends_as_its_sequence_does_alone(examples, monkeypatch):
    for chance in examples(60):
        monkeypatch.setattr("herder.models.attention.CPU_TILE", chance.choice([1, 7, 96]))
        trie = Trie(sequences := related_sequences(chance), "cpu")
        assert len(trie.ids) == len({tuple(own[: end + 1]) for own in sequences for end in range(len(own))})
        assert [trie.ids[path].tolist() for path in trie.paths] == sequences
        assert all(trie.positions[path].tolist() == list(range(len(path))) for path in trie.paths)
        call = random_call(chance, len(trie.ids), chance.choice([None, None, 1, 6]))
        expected = torch.cat([alone(call, path) for path in trie.paths])
        assert_same_with_gradients(call, trie.attend(call)[np.concatenate(trie.paths)], expected)


@torch.no_grad()
def test_dialogs_get_their_own_scores_however_they_are_grouped_and_cut_into_passes(examples, base):
    model = load_policy(find_model(base), "cpu").model
    for chance in examples(12):
        dialogs = [
            Encoded([1, *ids], [False, *(chance.random() < 0.4 for _ in ids)]) for ids in related_sequences(chance)
        ]
        groups = [list(group) for _, group in groupby(dialogs, lambda _, chance=chance: chance.randrange(2))]
        trees, budget, ranks = list(map(grow_tree, groups)), chance.choice([1, 40, 1000]), chance.randint(1, 3)
        passes = cut_passes(model, trees, budget, ranks)
        assert sorted(number for own in passes for number in own) == list(range(len(trees))) and not len(passes) % ranks
        for numbers in filter(None, passes):
            assert len(numbers) == 1 or sum(trees[number].size for number in numbers) <= budget
            batch, expected = pack(model, [trees[number] for number in numbers]), []
            for ids, trained in (dialog for number in numbers for dialog in groups[number]):
                log_probs = model(torch.tensor([ids]), use_cache=False).logits[0].log_softmax(-1)
                expected.append(float(sum(log_probs[at - 1, ids[at]] for at in np.flatnonzero(trained))))
            found = batch.sums(token_log_probs(model, batch))
            torch.testing.assert_close(found, torch.tensor(expected), atol=1e-3, rtol=1e-4)


def loader_rows(chance, folder, count, length):
    """Token t of document d is 1000 d + t, so a document goes on exactly where a token is one more than the last."""
    sizes = np.array([chance.choice([1, 2, 9, 70]) for _ in range(chance.randint(1, 12))])
    tokens = np.concatenate([1000 * number + np.arange(size) for number, size in enumerate(sizes, 1)])
    tokens.astype("<i4").tofile(folder / "0.bin")
    index = np.array([(0, size, end - size, end) for size, end in zip(sizes, sizes.cumsum(), strict=True)], DOCUMENT)
    stream = Stream(index, [str(folder / "0.bin")], np.dtype("<i4"), chance.randrange(9), "all")
    assert sorted(stream.read(len(tokens) * chance.randrange(3), len(tokens))[0]) == tokens.tolist()
    return Sequences([[(1.0, stream)]], length, {}).read(chance.randrange(50), count)


def documents_in(tokens, length):
    """The places of each, in rows that are laid end to end."""
    places = np.arange(len(tokens))
    return np.split(places, np.flatnonzero((np.diff(tokens) != 1) | (places[1:] % length == 0)) + 1)


def test_pretraining_predicts_each_token_once_from_its_own_document_alone(examples, tmp_path, monkeypatch):
    mesh = SimpleNamespace(split=False, device="cpu", degrees=SimpleNamespace(context=1))
    for chance in examples(40):
        monkeypatch.setattr("herder.models.pretrain.documents.CPU_TILE", chance.choice([3, 16, 64]))
        monkeypatch.setattr("herder.models.pretrain.documents.SHORT_ROW", chance.choice([0, 0, 128]))
        monkeypatch.setattr("herder.models.pretrain.documents.KEPT_KEYS", chance.choice([0, 1000]))
        count, length, each = chance.randint(1, 4), chance.choice([1, 8, 50]), chance.randint(1, 3)
        tokens, positions = loader_rows(chance, tmp_path, count, length)
        predicted = []
        for own in passes_of(Rows.of(tokens, positions), Cut(-(-count // each), each, length), mesh):
            assert (own.tokens[0, own.scored] + 1).tolist() == own.targets.tolist()
            predicted += zip(own.rows.tolist(), own.targets.tolist(), strict=True)
            documents, call = documents_in(own.tokens[0].numpy(), length), random_call(chance, own.tokens.numel())
            assert own.positions[0].tolist() == [at for places in documents for at in range(len(places))]
            expected = torch.cat([alone(call, places) for places in documents])
            assert_same_with_gradients(call, own.documents.attend(call), expected)
        assert predicted == [(row, tokens[row, at + 1]) for row, at in np.argwhere(np.diff(tokens) == 1)]


def test_context_ranks_together_attend_as_one_process_does(examples, tmp_path, monkeypatch):
    for chance in examples(20):
        monkeypatch.setattr("herder.models.pretrain.documents.CPU_TILE", chance.choice([3, 64]))
        ranks = chance.randint(2, 4)
        length = 2 * ranks * chance.choice([1, 3, 10])
        rows = Rows.of(*loader_rows(chance, tmp_path, chance.randint(1, 3), length))
        mesh = {"device": "cpu", "degrees": SimpleNamespace(context=ranks)}
        mesh["work"] = {"context": SimpleNamespace(device_type="cpu")}
        shares = [shared_documents(rows.positions, SimpleNamespace(**mesh, context=rank)) for rank in range(ranks)]
        call, gathered, found = random_call(chance, rows.tokens.size), np.concatenate([own for own, _ in shares]), []
        assert sorted(gathered) == list(range(rows.tokens.size))
        for places, documents in shares:
            # What the ranks would gather from each other.
            key, value = (part[gathered][documents.seen] for part in (call.key, call.value))
            found.append(Documents.attend(documents, call._replace(query=call.query[places], key=key, value=value)))
        expected = torch.cat([alone(call, places) for places in documents_in(rows.tokens.ravel(), length)])
        assert_same_with_gradients(call, torch.cat(found), expected[gathered])
