"""Llama 3's chat format, and the one place where dialogs become tokens."""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from .errors import UserError

Message = dict[str, Any]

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

# A marker typed inside a message travels through the template with its first character moved to a private plane.
PRIVATE = 0x10FF00
UNESCAPE = {PRIVATE + code: code for code in range(128)}


def special_tokens(count: int) -> list[str]:
    """Llama 3.1's special tokens, at its offsets."""
    named = dict(zip((0, 1, 4, 6, 7, 8, 9, 10), (BEGIN, END, *CHAT_TOKENS), strict=True))
    reserved = (f"<|reserved_special_token_{number}|>" for number in range(count))
    return [named.get(offset) or next(reserved) for offset in range(count)]


class Encoded(NamedTuple):
    ids: list[int]
    trained: list[bool]
    """True for what the assistant says, through its end-of-turn token."""


class ChatFormat:
    """Renders dialogs through a Hugging Face tokenizer's own template."""

    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        self.markers = {t.content: id for id, t in tokenizer.added_tokens_decoder.items() if t.special}
        self.special = frozenset(self.markers.values())
        self.marker = re.compile("|".join(map(re.escape, sorted(self.markers, key=len, reverse=True))) or r"(?!)")

    def prompt(self, messages: Sequence[Message], tools: Any = None) -> list[int]:
        messages, tools = self.escape([messages, tools])
        return self.tokenize(self.render(messages, tools, reply=True))[0]

    def dialog(self, messages: Sequence[Message], tools: Any = None, first: int = 0) -> Encoded:
        """Assistant messages from the `first` on are trained. The result ends with the last of them."""
        messages, tools = self.escape([messages, tools])
        text = self.render(messages, tools, reply=False)
        ids, ends = self.tokenize(text)
        trained = [False] * len(ids)
        for turn in range(first, len(messages)):
            if messages[turn]["role"] != "assistant":
                continue
            before = self.render(messages[:turn], tools, reply=True)
            through = text if turn == len(messages) - 1 else self.render(messages[: turn + 1], tools, reply=False)
            if not (text.startswith(through) and through.startswith(before)):
                raise UserError("The model's chat template rewrites earlier turns, so its replies cannot be marked.")
            # Some templates put a newline after the end-of-turn token. The model has stopped by then.
            start, end = len(before), len(through.rstrip())
            trained = [marked or start < stop <= end for marked, stop in zip(trained, ends, strict=True)]
        length = len(trained) - trained[::-1].index(True) if any(trained) else len(trained)
        return Encoded(ids[:length], trained[:length])

    def escape(self, value: Any) -> Any:
        text = json.dumps(value, ensure_ascii=False)
        text, found = self.marker.subn(
            lambda m: chr(PRIVATE + ord(m[0][0])) + m[0][1:] if m[0].isascii() else m[0], text
        )
        return json.loads(text) if found else value

    def render(self, messages: Sequence[Message], tools: Any, reply: bool) -> str:
        from jinja2 import TemplateError

        try:
            return self.tokenizer.apply_chat_template(
                list(messages), tools=tools or None, add_generation_prompt=reply, tokenize=False
            )
        except TemplateError as error:
            raise UserError(f"The model's chat template refuses a dialog: {error}") from None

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
        backend = self.tokenizer.backend_tokenizer
        backend.no_truncation()
        backend.no_padding()
        backend.encode_special_tokens = not markers
        encoding = backend.encode(text, add_special_tokens=False)
        return encoding.ids, [offset + end for _, end in encoding.offsets]
