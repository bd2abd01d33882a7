"""Llama 3's chat format, and the one place where dialogs are written out by a template."""

import copy
import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

from .chat_tokens import ChatEncoder, Encoded, Script, common_length, disguise
from .errors import UserError
from .tool_messages import ASK, REPLY, Message, Shown, adapt, find_shown

BEGIN, END, PAD = "<|begin_of_text|>", "<|end_of_text|>", "<|finetune_right_pad_id|>"
END_OF_TURN, END_OF_MESSAGE = "<|eot_id|>", "<|eom_id|>"
CHAT_TOKENS = (PAD, "<|start_header_id|>", "<|end_header_id|>", END_OF_MESSAGE, END_OF_TURN, "<|python_tag|>")
TURNS_AT_ONCE = 16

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


def special_tokens(count: int) -> list[str]:
    """Llama 3.1's special tokens, at its offsets."""
    named = dict(zip((0, 1, 4, 6, 7, 8, 9, 10), (BEGIN, END, *CHAT_TOKENS), strict=True))
    reserved = (f"<|reserved_special_token_{number}|>" for number in range(count))
    return [named.get(offset) or next(reserved) for offset in range(count)]


class Taught(NamedTuple):
    """What giving a base model this template changed."""

    tokens: list[int]
    former_end: int | None


class ChatFormat:
    """Renders dialogs through a Hugging Face tokenizer's own template."""

    def __init__(self, tokenizer: Any, taught: Taught | None = None) -> None:
        self.tokenizer = tokenizer
        self.taught = taught
        self.backend = tokenizer.backend_tokenizer
        added = tokenizer.added_tokens_decoder
        # Some tokenizers do not flag their role markers as special, and so would match them in a user's text.
        frame = self.tried([ASK, REPLY, ASK], None)
        roles = [t for t in added.values() if not t.special and re.match(r"[<\[]", t.content) and t.content in frame]
        if roles:
            self.backend = copy.deepcopy(self.backend)
            self.backend.add_special_tokens([token.content for token in roles])
        markers = {token.content: id for id, token in added.items() if token.special or token in roles}
        self.special = frozenset(markers.values())
        self.encoder = ChatEncoder(self.backend, markers)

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
        return self.prompts([(messages, tools)])[0]

    def prompts(self, asked: Iterable[tuple[Sequence[Message], Any]]) -> list[list[int]]:
        """For each conversation and its tools, the tokens that a reply follows."""
        scripts = ([Script(self.render(*self.prepare(messages, tools), reply=True))] for messages, tools in asked)
        return [encoded.ids for [encoded] in self.encoder.encode(scripts)]

    def whole(self, messages: Sequence[Message], tools: Any = None) -> list[int]:
        return next(self.encoder.encode_batch([self.whole_script(messages, tools)])).ids

    def dialog(self, messages: Sequence[Message], tools: Any = None, first: int = 0) -> Encoded:
        return next(self.encoder.encode_batch([self.script(messages, tools, first)]))

    def whole_script(self, messages: Sequence[Message], tools: Any = None) -> Script:
        """To the template's very end, with nothing trained."""
        return Script(self.render(*self.prepare(messages, tools), reply=False))

    def script(self, messages: Sequence[Message], tools: Any = None, first: int = 0) -> Script:
        """Assistant messages from the `first` on are trained. The result ends with the last of them."""
        script, *more = self.scripts(messages, tools, first)
        if more:
            raise UserError("The model's chat template rewrites earlier turns, so an answer cannot span several.")
        return script

    def scripts(self, messages: Sequence[Message], tools: Any = None, first: int = 0) -> list[Script]:
        """As `script`, but a reply that later turns rewrite, to drop its reasoning say, ends a sequence of its own."""
        trained = sum(message["role"] == "assistant" for message in messages[first:])
        messages, tools = self.prepare(messages, tools)
        if trained > TURNS_AT_ONCE and (stitched := self.stitched(messages, tools)):
            return [Script(stitched.text, stitched.spans[-trained:])]
        return self.marked(messages, tools, trained)

    def stitched(self, messages: list[Message], tools: Any) -> Script | None:
        """Marking renders all that comes before each reply, so a long dialog is marked a few turns at a time.

        Each run of turns follows the first one. None means that the runs do not add up to the template's own text.
        """
        roles = [message["role"] for message in messages]
        ends = [end for end, pair in enumerate(pairwise([*roles, "user"]), 1) if pair == ("assistant", "user")]
        if len(ends) < 2 or "assistant" in roles[ends[-1] :]:
            return None
        head = messages[: ends[0]]
        opening, *rewritten = self.marked(head, tools, roles[: ends[0]].count("assistant"))
        texts, spans, shift = [opening.text], list(opening.spans), 0
        for start, end in pairwise([*ends[:-1:TURNS_AT_ONCE], ends[-1]]):
            run, *more = self.marked(head + messages[start:end], tools, roles[start:end].count("assistant"))
            if rewritten or more or not run.text.startswith(opening.text):
                return None
            texts.append(run.text[len(opening.text) :])
            spans += [(first + shift, last + shift) for first, last in run.spans]
            shift += len(texts[-1])
        whole = self.render(messages[: ends[-1]], tools, reply=False).rstrip()
        return Script(whole, spans) if whole == "".join(texts) else None

    def marked(self, messages: list[Message], tools: Any, trained: int) -> list[Script]:
        """With the last so many replies trained."""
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
        return list(map(Script, texts, spans))

    def escape(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self.escape(key): self.escape(part) for key, part in value.items()}
        if isinstance(value, list):
            return list(map(self.escape, value))
        return self.encoder.marker.sub(disguise, value) if isinstance(value, str) else value

    def render(self, messages: Sequence[Message], tools: Any, reply: bool) -> str:
        from jinja2 import TemplateError

        try:
            return self.tokenizer.apply_chat_template(
                list(messages), tools=tools or None, add_generation_prompt=reply, tokenize=False
            )
        except (TemplateError, TypeError) as error:
            opening = next((message["content"][:60] for message in messages if message["role"] == "user"), "")
            raise UserError(f"The model's chat template refuses the dialog that opens {opening!r}: {error}") from None
