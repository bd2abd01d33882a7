"""Plain text as tokens, with no chat template."""

from array import array
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ...core.errors import UserError

Pair = tuple[Sequence[int], Sequence[int]]
"""A context, and the tokens to score after it."""


class PlainFormat:
    """Markers that are typed in a text stay text."""

    def __init__(self, tokenizer: Any) -> None:
        if not hasattr(tokenizer, "backend_tokenizer"):
            raise UserError(f"{tokenizer.name_or_path} has no tokenizer.json.")
        self.backend, self.end = tokenizer.backend_tokenizer, tokenizer.eos_token_id
        [sample] = self.encodings(["a"], special=True)
        self.opening: list[int] = sample.ids[: sample.special_tokens_mask.index(0)]
        """What the tokenizer puts before any text."""
        marks = [mark for mark in (tokenizer.bos_token_id, self.end) if mark is not None]
        self.nothing: list[int] = self.opening or marks[:1] or self.encode(["\n"])[0]
        """What a first token is predicted from."""

    @contextmanager
    def plainly(self) -> Iterator[None]:
        self.backend.no_truncation()
        self.backend.no_padding()
        usual = self.backend.encode_special_tokens
        self.backend.encode_special_tokens = True
        try:
            yield
        finally:
            self.backend.encode_special_tokens = usual

    def encodings(self, texts: Sequence[str], special: bool = False) -> list[Any]:
        """With each token's place in its text."""
        with self.plainly():
            return self.backend.encode_batch(list(texts), add_special_tokens=special)

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        with self.plainly():
            return [own.ids for own in self.backend.encode_batch_fast(list(texts), add_special_tokens=False)]

    def prompts(self, texts: Sequence[str]) -> list[list[int]]:
        return [self.opening + ids if ids else self.nothing for ids in self.encode(texts)]

    def continuations(self, context: str, endings: Sequence[str]) -> list[Pair]:
        """An ending's tokens are those that it has after the context, as in lm-evaluation-harness."""
        own, *wholes = self.encode([context.rstrip(), *(context + ending for ending in endings)])
        # An ending that melts into the context's last token takes that token with it.
        cuts = [min(len(own), len(whole) - 1) for whole in wholes]
        # Every choice of every question keeps the solved examples, so they are arrays, a tenth the size of lists.
        contexts = {cut: array("i", self.opening + own[:cut] if cut else self.nothing) for cut in set(cuts)}
        return [(contexts[cut], whole[cut:]) for cut, whole in zip(cuts, wholes, strict=True)]
