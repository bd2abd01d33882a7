"""Llama 3's chat format, and the one place where dialogs become tokens."""

import copy
import re
from bisect import bisect
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

from .errors import UserError
from .tool_messages import ASK, REPLY, Message, Shown, adapt, find_shown

BEGIN, END, PAD = "<|begin_of_text|>", "<|end_of_text|>", "<|finetune_right_pad_id|>"
END_OF_TURN, END_OF_MESSAGE = "<|eot_id|>", "<|eom_id|>"
CHAT_TOKENS = (PAD, "<|start_header_id|>", "<|end_header_id|>", END_OF_MESSAGE, END_OF_TURN, "<|python_tag|>")

TEMPLATE = r"""{{- bos_token }}
{%- set system = messages[0] if messages and messages[0].role == 'system' else none %}
{%- if tools or system %}
    {{- '<|start_header_id|>system<|end_header_id|>\n\n' + (system.content | trim if system else '') }}
    {%- if tools %}{{- ('\n\n' if system else '') + 'You can call these tools:\n' + tools | tojson }}{%- endif %}
    {{- '<|eot_id|>' }}
{%- endif %}
{%- for message in (messages[1:] if system else messages) %}
    {%- set role = 'ipython' if message.role == 'tool' else message.role %}
    {{- '<|start_header_id|>' + role + '<|end_header_id|>\n\n' + (message.content or '') | trim }}
    {%- if message.tool_calls %}
        {{- '<|python_tag|>' }}
        {%- for call in message.tool_calls %}
            {{- {'name': call.function.name, 'parameters': call.function.arguments} | tojson }}
            {{- '' if loop.last else '\n' }}
        {%- endfor %}
        {{- '<|eom_id|>' }}
    {%- else %}
        {{- '<|eot_id|>' }}
    {%- endif %}
{%- endfor %}
{%- if add_generation_prompt %}{{- '<|start_header_id|>assistant<|end_header_id|>\n\n' }}{%- endif %}
"""

# A marker typed inside a message travels through the template with one character moved to a private plane.
PRIVATE = 0x10FF00
UNESCAPE = {PRIVATE + code: code for code in range(128)}


def common_length(*sequences: Sequence[Any]) -> int:
    """Of the beginning that they all have."""
    first, last = min(sequences), max(sequences)  # type: ignore[type-var]
    return next((n for n, (a, b) in enumerate(zip(first, last, strict=False)) if a != b), len(first))


def disguise(marker: re.Match[str]) -> str:
    return re.sub(r"[\0-\x7f]", lambda found: chr(PRIVATE + ord(found[0])), marker[0], count=1)


def special_tokens(count: int) -> list[str]:
    """Llama 3.1's special tokens, at its offsets."""
    named = dict(zip((0, 1, 4, 6, 7, 8, 9, 10), (BEGIN, END, *CHAT_TOKENS), strict=True))
    reserved = (f"<|reserved_special_token_{number}|>" for number in range(count))
    return [named.get(offset) or next(reserved) for offset in range(count)]


class Encoded(NamedTuple):
    ids: list[int]
    trained: list[bool]
    """True for what the assistant says, through its end-of-turn token."""


class Taught(NamedTuple):
    """What giving a base model this template changed."""

    tokens: list[int]
    former_end: int | None


class ChatFormat:
    """Renders dialogs through a Hugging Face tokenizer's own template."""

    def __init__(self, tokenizer: Any, taught: Taught | None = None) -> None:
        self.tokenizer, self.taught, self.backend = tokenizer, taught, tokenizer.backend_tokenizer
        added = tokenizer.added_tokens_decoder
        # Some tokenizers do not flag their role markers as special, and so would match them in a user's text.
        frame = self.tried([ASK, REPLY, ASK], None)
        roles = [t for t in added.values() if not t.special and re.match(r"[<\[]", t.content) and t.content in frame]
        if roles:
            self.backend = copy.deepcopy(self.backend)
            self.backend.add_special_tokens([token.content for token in roles])
        self.markers = {token.content: id for id, token in added.items() if token.special or token in roles}
        self.special = frozenset(self.markers.values())
        self.marker = re.compile("|".join(map(re.escape, sorted(self.markers, key=len, reverse=True))) or r"(?!)")

    def tried(self, messages: list[Message], tools: Any) -> str:
        try:
            return self.render(messages, tools, reply=False)
        except UserError:
            return ""

    @cached_property
    def shown(self) -> Shown:
        return find_shown(self.tried)

    def prepare(self, messages: Sequence[Message], tools: Any) -> tuple[list[Message], Any]:
        if tools or any("tool_calls" in message or message["role"] == "tool" for message in messages):
            messages, tools = adapt(messages, tools, self.shown)
        return self.escape([list(messages), tools])

    def prompt(self, messages: Sequence[Message], tools: Any = None) -> list[int]:
        return self.tokenize(self.render(*self.prepare(messages, tools), reply=True))[0]

    def whole(self, messages: Sequence[Message], tools: Any = None) -> list[int]:
        return self.tokenize(self.render(*self.prepare(messages, tools), reply=False))[0]

    def dialog(self, messages: Sequence[Message], tools: Any = None, first: int = 0) -> Encoded:
        """Assistant messages from the `first` on are trained. The result ends with the last of them."""
        encoded, *more = self.dialogs(messages, tools, first)
        if more:
            raise UserError("The model's chat template rewrites earlier turns, so an answer cannot span several.")
        return encoded

    def dialogs(self, messages: Sequence[Message], tools: Any = None, first: int = 0) -> list[Encoded]:
        """As `dialog`, but a reply that later turns rewrite, to drop its reasoning say, ends a sequence of its own."""
        trained = sum(message["role"] == "assistant" for message in messages[first:])
        messages, tools = self.prepare(messages, tools)
        texts, spans = [""], [list[tuple[int, int]]()]
        replies = [turn for turn, message in enumerate(messages) if message["role"] == "assistant"]
        for turn in replies[len(replies) - trained :]:
            before = self.render(messages[:turn], tools, reply=True)
            # Some templates put a newline after the end-of-turn token. The model has stopped by then.
            through = self.render(messages[: turn + 1], tools, reply=False).rstrip()
            if not through.startswith(before):
                # The cue for a reply may open a section that this reply lacks, but all before the cue must stay.
                history = common_length(before, self.render(messages[:turn], tools, reply=False))
                if len(before := before[: common_length(before, through)]) < history:
                    raise UserError("The model's chat template rewrites the prompt, so its replies cannot be marked.")
            if not through.startswith(texts[-1]):
                texts, spans = [*texts, ""], [*spans, []]
            texts[-1] = through
            spans[-1].append((len(before), len(through)))
        return list(map(self.mark, texts, spans))

    def mark(self, text: str, spans: list[tuple[int, int]]) -> Encoded:
        ids, ends = self.tokenize(text)
        trained = [False] * len(ids)
        for start, end in reversed(spans):
            first, last = bisect(ends, start), bisect(ends, end)
            trained[first:last] = [True] * (last - first)
            # A reply must follow the tokens that a prompt ends with. GPT-2's and SmolLM's tokenizers make one token
            # of two newlines at the end of a text, but two if a word follows.
            if first and ends[first - 1] == start:
                prompt = self.tokenize(text[:start])[0]
                same = common_length(prompt, ids[:first])
                ids[same:first], trained[same:first] = prompt[same:], [False] * (len(prompt) - same)
        return Encoded(ids, trained)

    def escape(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self.escape(key): self.escape(part) for key, part in value.items()}
        if isinstance(value, list):
            return list(map(self.escape, value))
        return self.marker.sub(disguise, value) if isinstance(value, str) else value

    def render(self, messages: Sequence[Message], tools: Any, reply: bool) -> str:
        from jinja2 import TemplateError

        try:
            return self.tokenizer.apply_chat_template(
                list(messages), tools=tools or None, add_generation_prompt=reply, tokenize=False
            )
        except (TemplateError, TypeError) as error:
            opening = next((message["content"][:60] for message in messages if message["role"] == "user"), "")
            raise UserError(f"The model's chat template refuses the dialog that opens {opening!r}: {error}") from None

    def tokenize(self, text: str) -> tuple[list[int], list[int]]:
        """Token ids, and the character at which each ends."""
        if text.isascii() or text.translate(UNESCAPE) == text:
            return self.encode(text, 0, markers=True)
        ids: list[int] = []
        ends: list[int] = []
        start = 0
        for marker in [*self.marker.finditer(text), None]:
            piece = text[start : marker.start() if marker else None]
            piece_ids, piece_ends = self.encode(piece.translate(UNESCAPE), start, markers=False)
            ids += piece_ids + ([self.markers[marker[0]]] if marker else [])
            ends += piece_ends + ([start := marker.end()] if marker else [])
        return ids, ends

    def encode(self, text: str, offset: int, markers: bool) -> tuple[list[int], list[int]]:
        backend = self.backend
        backend.no_truncation()
        backend.no_padding()
        backend.encode_special_tokens = not markers
        encoding = backend.encode(text, add_special_tokens=False)
        return encoding.ids, [offset + end for _, end in encoding.offsets]
