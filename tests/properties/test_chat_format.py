import csv
import json
from importlib.resources import files

import numpy as np
import pytest
from transformers import AutoTokenizer

from herder.core.chat import TEMPLATE, ChatFormat
from herder.core.dialogs import read_dialog
from herder.core.inputs import find_file
from herder.core.records import read_records

PLAIN = [
    "Name",
    " some",
    " fruits",
    ".",
    "1",
    " ",
    "\n",
    "\n\n",
    "\t",
    "é",
    "日本",
    "😀",
    "{{ x }}",
    "\\",
    '"',
    "'",
    ",",
    ";",
]
MARKERS = ["<|eot_id|>", "<|start_header_id|>", "<|begin_of_text|>", "<|im_end|>", "<|im_start|>", "<|", "|>"]


def random_dialog(chance, pieces, tools=False):
    def said(role):
        return {"role": role, "content": "".join(chance.choices(pieces, k=chance.choice([0, 1, 3, 9])))}

    messages = [said("system")] * chance.randrange(2)
    for _ in range(chance.randint(1, 4)):
        messages.append(said("user"))
        if tools and chance.random() < 0.3:
            call = {"type": "function", "function": {"name": "f", "arguments": {"x": said("")["content"]}}}
            messages += [said("assistant") | {"tool_calls": [call]}, said("tool")]
        messages.append(said("assistant"))
    return messages


def by_hand(messages):
    """Llama 3's format, as pieces: whether each is a marker, whether it is trained, and its text."""
    yield True, False, "<|begin_of_text|>"
    for message in messages:
        role, is_reply = message["role"].replace("tool", "ipython"), message["role"] == "assistant"
        yield from [(True, False, "<|start_header_id|>"), (False, False, role), (True, False, "<|end_header_id|>")]
        yield from [(False, False, "\n\n"), (False, is_reply, message["content"].strip())]
        for call in message.get("tool_calls", []):
            written = json.dumps({"name": "f", "parameters": call["function"]["arguments"]}, ensure_ascii=False)
            yield from [(True, True, "<|python_tag|>"), (False, True, written)]
        yield True, is_reply, "<|eom_id|>" if "tool_calls" in message else "<|eot_id|>"


def check_replies_follow_their_prompts(format, messages, ids, trained):
    """The last reply's prompt is rendered afresh. Earlier replies had their turn as the last of a shorter dialog."""
    start = max(at for at in range(1, len(ids)) if trained[at] and not trained[at - 1])
    prompt = format.prompt(messages[:-1])
    assert format.tokenizer.decode(ids[:start]) == format.tokenizer.decode(prompt) and ids[start - 1] == prompt[-1]


def test_any_dialog_is_llama_3s_format_and_only_its_replies_are_trained(examples, tokenizer_folder):
    tokenizer = AutoTokenizer.from_pretrained(tokenizer_folder, chat_template=TEMPLATE)
    format = ChatFormat(tokenizer)
    for chance in examples(100):
        messages = random_dialog(chance, PLAIN + MARKERS, tools=True)
        (ids, trained), pieces = format.dialog(messages), list(by_hand(messages))
        assert tokenizer.decode(ids) == "".join(text for _, _, text in pieces)
        assert tokenizer.decode(np.array(ids)[trained]) == "".join(text for _, is_trained, text in pieces if is_trained)
        markers = [tokenizer.decode([id]) for id in ids if id in tokenizer.added_tokens_decoder]
        assert markers == [text for is_marker, _, text in pieces if is_marker]
        check_replies_follow_their_prompts(format, messages, ids, trained)


@pytest.mark.parametrize("name", ["smollm2", "qwen2_5"])
def test_a_models_own_template_gives_transformers_text_and_trains_only_replies(examples, tokenizer_folder, name):
    template = (files("trl") / "chat_templates" / f"{name}.jinja").read_text("utf-8")
    tokenizer = AutoTokenizer.from_pretrained(tokenizer_folder, chat_template=template)
    tokenizer.add_tokens(["<|im_start|>", "<|im_end|>"], special_tokens=True)
    format = ChatFormat(tokenizer)
    for chance in examples(50):
        messages = random_dialog(chance, PLAIN + MARKERS)
        ids, trained = format.dialog(messages)
        assert tokenizer.decode(ids) == tokenizer.apply_chat_template(messages, tokenize=False).removesuffix("\n")
        replies = "".join(f"{message['content']}<|im_end|>" for message in messages if message["role"] == "assistant")
        assert tokenizer.decode(np.array(ids)[trained]) == replies
        assert sum(id in tokenizer.added_tokens_decoder for id in ids) == 2 * (1 + len(messages) // 2 * 2)
        check_replies_follow_their_prompts(format, messages, ids, trained)


NUMBERED = "{% for m in messages %}{{ loop.index }} {{ m.role }}: {{ m.content }}.{% endfor %}"


@pytest.mark.parametrize("name", ["own", "smollm2", "qwen2_5", "qwen3", "numbered"])
def test_a_long_dialog_is_marked_in_runs_of_turns_as_it_would_be_whole(examples, tokenizer_folder, name, monkeypatch):
    template = {"own": TEMPLATE, "numbered": NUMBERED}.get(name)
    template = template or (files("trl") / "chat_templates" / f"{name}.jinja").read_text("utf-8")
    format = ChatFormat(AutoTokenizer.from_pretrained(tokenizer_folder, chat_template=template))
    for chance in examples(5):
        parts = (random_dialog(chance, PLAIN + MARKERS, tools=name == "own") for _ in range(8))
        messages = [message for part in parts for message in part if message["role"] != "system"]
        messages, first = (
            [{"role": "system", "content": "Be brief."}] * chance.randrange(2) + messages,
            chance.randrange(6),
        )
        monkeypatch.setattr("herder.core.chat.TURNS_AT_ONCE", 1000)
        whole = format.scripts(messages, first=first)
        monkeypatch.setattr("herder.core.chat.TURNS_AT_ONCE", 3)
        assert format.scripts(messages, first=first) == whole
        # The last two write a turn differently by its place, and so are marked whole.
        assert bool(format.stitched(*format.prepare(messages, None))) == (name not in ("qwen3", "numbered"))


def test_any_dialog_comes_back_from_a_csv_however_it_was_printed(examples, tmp_path):
    for chance in examples(100):
        dialogs = [random_dialog(chance, [*PLAIN, "[", "}", "array(", "nan"], tools=True) for _ in range(4)]
        printer = chance.choice([json.dumps, str, lambda messages: str(np.array(messages))])
        with (tmp_path / "a.csv").open("w", encoding=chance.choice(["utf-8", "utf-8-sig"]), newline="") as file:
            writer = csv.writer(file, delimiter=chance.choice(",;\t"), lineterminator=chance.choice(["\n", "\r\n"]))
            writer.writerows([[chance.choice(["", "id"]), "messages"], *enumerate(map(printer, dialogs))])
        assert [read_dialog(row)["messages"] for _, row in read_records(find_file(str(tmp_path / "a.csv")))] == dialogs
