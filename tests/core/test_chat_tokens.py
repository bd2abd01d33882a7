import random

import pytest
from tokenizers import AddedToken, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

from herder.core import chat_tokens
from herder.core.chat_tokens import ChatEncoder, Script

WORDS = ["fig", " pear", " ", "\n", "\n\n", "é", ".", "<|a|>", "<|b|>"]
KINDS = {
    "bytes": (None, pre_tokenizers.ByteLevel(add_prefix_space=False)),
    "bytes after a space": (None, pre_tokenizers.ByteLevel(add_prefix_space=True)),
    "Mistral's": (None, pre_tokenizers.Metaspace(prepend_scheme="first", split=False)),
    "Llama 2's": (normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]), None),
}


def texts(count):
    chance = random.Random(0)
    return ["".join(chance.choices(WORDS, k=chance.randrange(12))) for _ in range(count)]


def encoder_of(kind, **flags):
    backend = Tokenizer(models.BPE())
    backend.normalizer, backend.pre_tokenizer = KINDS[kind]
    backend.decoder = decoders.ByteLevel()
    backend.train_from_iterator(texts(50), trainers.BpeTrainer(vocab_size=60, show_progress=False))
    backend.add_special_tokens([AddedToken("<|a|>", special=True), AddedToken("<|b|>", special=True, **flags)])
    return ChatEncoder(backend, {marker: backend.token_to_id(marker) for marker in WORDS[-2:]})


@pytest.mark.parametrize("flag", ["special", "lstrip", "rstrip", "single_word", "normalized"])
@pytest.mark.parametrize("kind", KINDS)
def test_texts_in_pieces_and_batches_have_the_tokens_of_each_whole_text(kind, flag, monkeypatch):
    monkeypatch.setattr(chat_tokens, "GROUPS_AT_ONCE", 7)
    encoder = encoder_of(kind, **({} if flag == "special" else {flag: True}))
    found = encoder.encode([Script(text), Script(text + "fig")] for text in texts(200))
    expected = ([encoder.backend.encode(own).ids for own in (text, text + "fig")] for text in texts(200))
    assert [[own.ids for own in group] for group in found] == list(expected)


def test_a_long_dialog_is_tokenised_once_and_not_once_for_each_turn(monkeypatch):
    encoder, text, spans, read = encoder_of("bytes"), "", [], []
    for turn in range(50):
        text += f"<|a|>{'fig.' * turn}<|b|>\n"
        spans.append((len(text), len(text := text + "pear")))
    usual = encoder.tokens_of
    monkeypatch.setattr(encoder, "tokens_of", lambda texts, **options: read.extend(texts) or usual(texts, **options))
    [(ids, trained)] = encoder.encode_batch([Script(text, spans)])
    assert encoder.backend.decode([id for id, flag in zip(ids, trained, strict=True) if flag]) == "pear" * 50
    assert sum(map(len, read)) <= len(text)
