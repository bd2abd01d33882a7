"""Texts to tokens, exactly as `tokenizers` gives them, but with each distinct word encoded once."""

import json
from array import array
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from tokenizers import Tokenizer
from tokenizers.models import BPE

from ...core.storage import read_json
from ...core.tokens import token_dtype
from ..arrays import buffers
from .tokenizer import PATTERN

# No match of these has a space after anything but white space, and none looks behind it.
SPACE_SPLITTING = (PATTERN, PATTERN.replace(r"\p{N}{1,3}", r"\p{N}"))
LOCAL_NORMALIZERS = ("NFC", "NFD", "NFKC", "NFKD", "Lowercase", "StripAccents", "BertNormalizer", "Precompiled")
REMEMBERED_WORDS, REMEMBERED_LENGTH = 1_000_000, 40
JOINED_WORDS = 512


def steps_of(part: Any) -> list[dict[str, Any]]:
    whole = json.loads(part.__getstate__()) if part else {"normalizers": []}
    return whole.get("pretokenizers", whole.get("normalizers", [whole]))


def is_byte_level(tokenizer: Tokenizer) -> bool:
    """With GPT-2's or Llama 3's pattern."""
    first, *rest = [step for step in steps_of(tokenizer.pre_tokenizer) if step["type"] != "Digits"] or [{"type": None}]
    isolates = first["type"] == "Split" and (first["behavior"], first["invert"]) == ("Isolated", False)
    return (
        (first["pattern"].get("Regex") in SPACE_SPLITTING if isolates else first.get("use_regex", False))
        and all(step["type"] == "ByteLevel" for step in rest)
        and not any(step.get("add_prefix_space") for step in [first, *rest])
        and all(step["type"] == "NFC" for step in steps_of(tokenizer.normalizer))
    )


def discards_spaces(tokenizer: Tokenizer) -> bool:
    """As BERT's and T5's do, before anything else that could see across a space."""
    first, *rest = steps_of(tokenizer.pre_tokenizer) or [{"type": None}]
    return (
        first["type"] in ("WhitespaceSplit", "Whitespace", "BertPreTokenizer")
        and all(step["type"] == "Metaspace" and step["prepend_scheme"] == "always" for step in rest)
        and all(step["type"] in LOCAL_NORMALIZERS for step in steps_of(tokenizer.normalizer))
    )


def splits_at_spaces(tokenizer: Tokenizer) -> bool:
    """Whether a text's tokens are sure to be those of its words."""
    ordinary = [token for token in tokenizer.get_added_tokens_decoder().values() if not token.special]
    reaching = any(" " in token.content or token.lstrip or token.rstrip or token.single_word for token in ordinary)
    return not reaching and (is_byte_level(tokenizer) or discards_spaces(tokenizer))


def words_of(data: np.ndarray, offsets: np.ndarray) -> tuple[pa.Array, np.ndarray]:
    """The texts cut before each space that follows no white space, and each text's first word."""
    spaces = np.flatnonzero(data[3:] == 32) + 3
    # Unicode's other white space is U+0085, U+00A0, and three-byte characters from U+1680 to U+3000.
    plain = (data[spaces - 1] > 32) & (data[spaces - 2] != 0xC2) & (data[spaces - 3] - np.uint8(0xE1) > 2)
    cuts = np.zeros(len(data) + 1, bool)
    cuts[spaces[plain]] = cuts[offsets] = True
    starts = np.flatnonzero(cuts)
    words = pa.LargeStringArray.from_buffers(len(starts) - 1, pa.py_buffer(starts), pa.py_buffer(data))
    return words, np.searchsorted(starts, offsets)


def token_widths(tokenizer: Tokenizer) -> np.ndarray:
    """The bytes of text that each token of a byte-level BPE stands for, or none if a token may not be its text."""
    model, names = tokenizer.model, ("unk_token", "byte_fallback", "continuing_subword_prefix", "end_of_word_suffix")
    if tokenizer.normalizer or not isinstance(model, BPE) or any(getattr(model, name) for name in names):
        return np.zeros(0, int)
    vocabulary, added = tokenizer.get_vocab(False), tokenizer.get_added_tokens_decoder()
    widths = np.zeros(max([*vocabulary.values(), *added]) + 1, int)
    widths[list(vocabulary.values())] = list(map(len, vocabulary))
    widths[list(added)] = [len(token.content.encode()) for token in added.values()]
    return widths


def without_special_pieces(tokenizer: Tokenizer) -> Tokenizer:
    """SentencePiece's vocabularies hold `</s>` as an ordinary piece too, which a text could then spell."""
    tokenizer.encode_special_tokens = True
    added = {token.content: id for id, token in tokenizer.get_added_tokens_decoder().items() if token.special}
    spelt = tokenizer.encode_batch_fast(list(added), add_special_tokens=False)
    if not (names := {name for (name, id), own in zip(added.items(), spelt, strict=True) if id in own.ids}):
        return tokenizer
    whole = json.loads(tokenizer.to_str())
    model = whole["model"]
    hidden = {name: f"\0 {name}" for name in names}
    if isinstance(model["vocab"], list):
        model["vocab"] = [[hidden.get(piece, piece), score] for piece, score in model["vocab"]]
    else:
        model["vocab"] = {hidden.get(piece, piece): id for piece, id in model["vocab"].items()}
    if model.get("unk_token") in names:
        model["unk_token"] = hidden[model["unk_token"]]
    if "merges" in model:
        model["merges"] = [pair for pair in model["merges"] if not names & {*pair, "".join(pair)}]
    whole["added_tokens"] = [
        own | {"content": hidden.get(own["content"], own["content"])} for own in whole["added_tokens"]
    ]
    tokenizer = Tokenizer.from_str(json.dumps(whole))
    tokenizer.encode_special_tokens = True
    return tokenizer


class Encoder:
    def __init__(self, folder: Path) -> None:
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        settings = read_json(folder / "tokenizer_config.json")
        begin, end = settings["bos_token"], settings["eos_token"]
        ids = {token.content: id for id, token in tokenizer.get_added_tokens_decoder().items()}
        self.before, self.after = [] if begin in (None, end) else [ids[begin]], [ids[end]]
        self.dtype = token_dtype(max(tokenizer.get_vocab_size(), self.after[0] + 1))
        if getattr(tokenizer.model, "dropout", None):
            tokenizer.model.dropout = None
        self.tokenizer, self.by_word = without_special_pieces(tokenizer), splits_at_spaces(tokenizer)
        self.known: dict[str, bytes] = {}
        self.widths = token_widths(tokenizer) if self.by_word and is_byte_level(tokenizer) else np.zeros(0, int)

    def encode(self, texts: pa.Array | pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray]:
        """All the texts' tokens end to end, with none added, and how many each has."""
        if not self.by_word:
            rows = [own.ids for own in self.encodings(texts.to_pylist())]
            return np.fromiter(chain.from_iterable(rows), self.dtype), np.array([len(row) for row in rows], np.int64)
        words, firsts = words_of(*buffers(texts))
        distinct = words.dictionary_encode()
        pieces = pa.array(self.spell(distinct.dictionary.to_pylist()), pa.large_binary()).take(distinct.indices)
        _, offsets, data = pieces.buffers()
        bounds = np.frombuffer(offsets, np.int64)[firsts] // self.dtype.itemsize
        return np.frombuffer(data, self.dtype, bounds[-1]), np.diff(bounds)

    def spell(self, words: list[str]) -> list[bytes]:
        if len(self.known) > REMEMBERED_WORDS:
            self.known.clear()
        new = [word for word in words if word not in self.known]
        inner = [word for word in new if word[0] == " " and not word[-1].isspace()] if len(self.widths) else []
        for start in range(0, len(inner), JOINED_WORDS):
            self.learn_together(inner[start : start + JOINED_WORDS])
        apart = [word for word in new if word not in self.known]
        for word, encoding in zip(apart, self.encodings(apart), strict=True):
            self.known[word] = array(self.dtype.char, encoding.ids).tobytes()
        found = list(map(self.known.__getitem__, words))
        for word in new:
            if len(word) > REMEMBERED_LENGTH:
                del self.known[word]
        return found

    def learn_together(self, words: list[str]) -> None:
        """One text of many words takes half as long as many of one. Their bytes tell which tokens are whose."""
        tokens = np.array(self.encodings(["".join(words)])[0].ids, self.dtype)
        ends, (_, bounds) = np.cumsum(self.widths[tokens]), buffers(pa.array(words))
        if len(ends) and ends[-1] == bounds[-1]:  # Not so if the vocabulary lacks a byte.
            cuts, data = (np.searchsorted(ends, bounds, "right") * self.dtype.itemsize).tolist(), tokens.tobytes()
            self.known.update(zip(words, (data[start:end] for start, end in pairwise(cuts)), strict=True))

    def encodings(self, texts: list[str]) -> list[Any]:
        return self.tokenizer.encode_batch_fast(texts, add_special_tokens=False)
