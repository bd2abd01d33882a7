"""From dialogs' texts to tokens: many at a time, on all cores, and what they have in common only once."""

import re
from bisect import bisect
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, islice, pairwise
from typing import Any, NamedTuple

# A marker typed inside a message travels through the template with one character moved to a private plane.
PRIVATE = 0x10FF00
UNESCAPE = {PRIVATE + code: code for code in range(128)}
DISGUISED = re.compile(f"[{chr(PRIVATE)}-{chr(PRIVATE + 127)}]")
GROUPS_AT_ONCE = 256


class Script(NamedTuple):
    """A dialog as its template has written it."""

    text: str
    spans: Sequence[tuple[int, int]] = ()
    """The characters that are trained."""


class Encoded(NamedTuple):
    ids: list[int]
    trained: list[bool]
    """True for what the assistant says, through its end-of-turn token."""


class Tokens(NamedTuple):
    ids: list[int]
    ends: list[int]
    """The character at which each ends."""


class Pieces(NamedTuple):
    """A text, in parts that are tokenised alone."""

    texts: list[str]
    starts: list[int]

    def locate(self, character: int) -> tuple[int, int]:
        """Its piece, and its place in that."""
        number = bisect(self.starts, character) - 1
        return number, character - self.starts[number]

    def leading_to(self, character: int) -> str:
        number, place = self.locate(character)
        return self.texts[number][:place]


def common_length(*sequences: Sequence[Any]) -> int:
    """Of the beginning that they all have."""
    first, last = min(sequences), max(sequences)  # type: ignore[type-var]
    return next((n for n, (a, b) in enumerate(zip(first, last, strict=False)) if a != b), len(first))


def any_of(words: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, sorted(words, key=len, reverse=True))) or r"(?!)")


def disguise(marker: re.Match[str]) -> str:
    return re.sub(r"[\0-\x7f]", lambda found: chr(PRIVATE + ord(found[0])), marker[0], count=1)


def boundaries(backend: Any, markers: Iterable[str]) -> list[str]:
    """The markers before which a text can be cut, since the tokenizer finds them first and looks no further back."""
    added = {token.content: token for token in backend.get_added_tokens_decoder().values()}
    inner = {character for content in added for character in content[1:]}
    plain = {content for content, token in added.items() if not (token.lstrip or token.single_word or token.normalized)}
    return [marker for marker in markers if marker in plain and marker[0] not in inner]


class ChatEncoder:
    def __init__(self, backend: Any, markers: dict[str, int]) -> None:
        self.backend, self.markers = backend, markers
        self.marker = any_of(markers)
        self.boundary = any_of(boundaries(backend, markers))

    def encode(self, groups: Iterable[list[Script]]) -> Iterator[list[Encoded]]:
        """A group, such as the answers to one prompt, is never split between batches."""
        groups = iter(groups)
        while batch := list(islice(groups, GROUPS_AT_ONCE)):
            encoded = self.encode_batch([script for group in batch for script in group])
            for group in batch:
                yield list(islice(encoded, len(group)))

    def encode_batch(self, scripts: list[Script]) -> Iterator[Encoded]:
        cut = [(script.spans, self.cut(script.text)) for script in scripts]
        texts = {text for _, pieces in cut for text in pieces.texts}
        cues = {pieces.leading_to(start) for spans, pieces in cut for start, _ in spans}
        found = self.tokenize(texts | cues, with_ends=bool(cues))
        return (self.mark(pieces, spans, found) for spans, pieces in cut)

    def mark(self, pieces: Pieces, spans: Sequence[tuple[int, int]], found: dict[str, Tokens]) -> Encoded:
        parts = [found[text] for text in pieces.texts]
        firsts = [0, *accumulate(len(part.ids) for part in parts)]
        ids = [id for part in parts for id in part.ids]
        trained = [False] * len(ids)

        def tokens_before(character: int) -> int:
            number, place = pieces.locate(character)
            return firsts[number] + bisect(parts[number].ends, place)

        for start, end in reversed(spans):
            first, last = tokens_before(start), tokens_before(end)
            trained[first:last] = [True] * (last - first)
            # A reply must follow the tokens that a prompt ends with. GPT-2's and SmolLM's tokenizers make one token
            # of two newlines at the end of a text, but two if a word follows.
            number, place = pieces.locate(start)
            text, ends, opening = pieces.texts[number], parts[number].ends, firsts[number]
            if first == opening:
                continue
            if ends[first - opening - 1] != place:
                if text[place - 1] != "\n" or first == firsts[number + 1]:
                    continue
                # A reply that opens with a newline has melted into the cue's.
                [rest] = self.tokenize({text[place : ends[first - opening]]}, with_ends=False).values()
                ids[first : first + 1], trained[first : first + 1] = rest.ids, [True] * len(rest.ids)
            cue = found[text[:place]].ids
            same = common_length(cue, ids[opening:first])
            ids[opening + same : first] = cue[same:]
            trained[opening + same : first] = [False] * (len(cue) - same)
        return Encoded(ids, trained)

    def cut(self, text: str) -> Pieces:
        starts = [0] if DISGUISED.search(text) else [0, *(found.start() for found in self.boundary.finditer(text, 1))]
        return Pieces([text[start:end] for start, end in pairwise([*starts, len(text)])], starts)

    def tokenize(self, texts: set[str], with_ends: bool) -> dict[str, Tokens]:
        found = {text: self.with_typed_markers(text) for text in texts if DISGUISED.search(text)}
        rest = [text for text in texts if text not in found]
        return found | dict(zip(rest, self.tokens_of(rest, markers=True, with_ends=with_ends), strict=True))

    def with_typed_markers(self, text: str) -> Tokens:
        whole, start = Tokens([], []), 0
        for marker in [*self.marker.finditer(text), None]:
            between = self.plain(text[start : marker.start() if marker else None].translate(UNESCAPE))
            whole.ids.extend(between.ids)
            whole.ends.extend(start + end for end in between.ends)
            if marker:
                whole.ids.append(self.markers[marker[0]])
                whole.ends.append(start := marker.end())
        return whole

    def plain(self, text: str) -> Tokens:
        """Markers in it stay text."""
        return self.tokens_of([text], markers=False, with_ends=True)[0]

    def tokens_of(self, texts: list[str], markers: bool, with_ends: bool) -> list[Tokens]:
        backend = self.backend
        backend.no_truncation()
        backend.no_padding()
        backend.encode_special_tokens = not markers
        if not with_ends:
            return [Tokens(own.ids, []) for own in backend.encode_batch_fast(texts, add_special_tokens=False)]
        encodings = backend.encode_batch(texts, add_special_tokens=False)
        return [Tokens(own.ids, [end for _, end in own.offsets]) for own in encodings]
