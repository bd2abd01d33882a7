"""Plain text as tokens, with no chat template."""

from collections.abc import Sequence
from typing import Any

from ...core.errors import UserError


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

    def encodings(self, texts: Sequence[str], special: bool = False) -> list[Any]:
        self.backend.no_truncation()
        self.backend.no_padding()
        usual, self.backend.encode_special_tokens = self.backend.encode_special_tokens, True
        try:
            return self.backend.encode_batch(list(texts), add_special_tokens=special)
        finally:
            self.backend.encode_special_tokens = usual

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        return [encoding.ids for encoding in self.encodings(texts)]

    def prompts(self, texts: Sequence[str]) -> list[list[int]]:
        return [self.opening + ids if ids else self.nothing for ids in self.encode(texts)]

    def continuations(self, context: str, endings: Sequence[str]) -> list[tuple[list[int], list[int]]]:
        """An ending's tokens are those that it has after the context, as in lm-evaluation-harness."""
        own, *wholes = self.encode([context.rstrip(), *(context + ending for ending in endings)])
        # An ending that melts into the context's last token takes that token with it.
        cuts = [min(len(own), len(whole) - 1) for whole in wholes]
        return [
            (self.opening + own[:cut] if cut else self.nothing, whole[cut:])
            for cut, whole in zip(cuts, wholes, strict=True)
        ]
