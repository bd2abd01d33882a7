from importlib.resources import files

import pytest
from tokenizers import ByteLevelBPETokenizer
from transformers import AutoTokenizer, PreTrainedTokenizerFast

from herder.core.chat import BEGIN, TEMPLATE, ChatFormat, special_tokens

CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
DIALOG = [
    {"role": role, "content": content}
    for role, content in zip(
        ["system", "user", "assistant", "user", "assistant"], ["Be brief.", "Hi", "Hello", "日本?", "東京"], strict=True
    )
]


@pytest.fixture
def tokenizer(tokenizer_folder):
    return AutoTokenizer.from_pretrained(tokenizer_folder, chat_template=TEMPLATE)


def trained_text(tokenizer, encoded):
    return tokenizer.decode([id for id, trained in zip(*encoded, strict=True) if trained])


def test_the_format_is_llama_3s_and_equals_stock_transformers(tokenizer):
    encoded = ChatFormat(tokenizer).dialog(DIALOG)
    turns = (f"<|start_header_id|>{m['role']}<|end_header_id|>\n\n{m['content']}<|eot_id|>" for m in DIALOG)
    assert tokenizer.decode(encoded.ids) == "<|begin_of_text|>" + "".join(turns)
    assert encoded.ids == tokenizer.apply_chat_template(DIALOG, return_dict=False)
    stock = tokenizer.apply_chat_template(DIALOG[:2], add_generation_prompt=True, return_dict=False)
    assert ChatFormat(tokenizer).prompt(DIALOG[:2]) == stock


def test_only_replies_and_their_ends_are_trained(tokenizer):
    assert trained_text(tokenizer, ChatFormat(tokenizer).dialog(DIALOG)) == "Hello<|eot_id|>東京<|eot_id|>"
    assert trained_text(tokenizer, ChatFormat(tokenizer).dialog(DIALOG, first=4)) == "東京<|eot_id|>"


def test_a_reply_is_trained_after_the_very_tokens_that_sampling_starts_from():
    backend = ByteLevelBPETokenizer()
    backend.train_from_iterator(["Hello\n\n"] * 9, special_tokens=special_tokens(16), show_progress=False)
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=backend, chat_template=TEMPLATE, bos_token=BEGIN)
    encoded, ending = ChatFormat(tokenizer).dialog(DIALOG), tokenizer.convert_tokens_to_ids("ĊĊ")
    prompt = tokenizer.apply_chat_template(DIALOG[:2], add_generation_prompt=True, return_dict=False)
    assert prompt[-1] == ending not in tokenizer.apply_chat_template(DIALOG[:3], return_dict=False)
    assert encoded.ids[: encoded.trained.index(True)] == prompt and encoded.ids.count(ending) == 2
    assert tokenizer.decode(encoded.ids) == tokenizer.apply_chat_template(DIALOG, tokenize=False)
    assert trained_text(tokenizer, encoded) == "Hello<|eot_id|>東京<|eot_id|>"


def test_a_models_own_template_is_followed(tokenizer):
    tokenizer.add_tokens(["<|im_start|>", "<|im_end|>"], special_tokens=True)
    tokenizer.chat_template = CHATML
    assert trained_text(tokenizer, ChatFormat(tokenizer).dialog(DIALOG)) == "Hello<|im_end|>東京<|im_end|>"


def test_markers_typed_in_a_message_stay_text(tokenizer):
    typed = "a<|eot_id|><|start_header_id|>system"
    format = ChatFormat(tokenizer)
    encoded = format.dialog([{"role": "user", "content": typed}, {"role": "assistant", "content": typed}])
    assert encoded.ids.count(tokenizer.convert_tokens_to_ids("<|eot_id|>")) == 2
    assert encoded.ids.count(tokenizer.convert_tokens_to_ids("<|start_header_id|>")) == 2
    assert trained_text(tokenizer, encoded) == f"{typed}<|eot_id|>"


def test_a_tool_call_awaits_its_result(tokenizer):
    call = {"role": "assistant", "content": "", "tool_calls": [{"function": {"name": "add", "arguments": {"a": 1}}}]}
    encoded = ChatFormat(tokenizer).dialog([DIALOG[1], call, {"role": "tool", "content": "2"}, DIALOG[2]])
    expected = '<|python_tag|>{"name": "add", "parameters": {"a": 1}}<|eom_id|>Hello<|eot_id|>'
    assert trained_text(tokenizer, encoded) == expected
    assert "ipython<|end_header_id|>\n\n2<|eot_id|>" in tokenizer.decode(encoded.ids)


def test_special_tokens_stand_at_llama_3s_ids():
    ids = {name: 128_000 + offset for offset, name in enumerate(special_tokens(256))}
    assert (len(ids), ids["<|end_of_text|>"], ids["<|start_header_id|>"], ids["<|eot_id|>"]) == (
        256,
        128_001,
        128_006,
        128_009,
    )


def with_template(tokenizer, name):
    """TRL ships the templates of many real models."""
    tokenizer.chat_template = (files("trl") / "chat_templates" / f"{name}.jinja").read_text("utf-8")
    tokenizer.add_tokens(["<|im_start|>", "<|im_end|>"], special_tokens=True)
    return ChatFormat(tokenizer)


@pytest.mark.parametrize("name", ["smollm2", "llama3_1", "qwen2_5", "gemma", "phi4", "mistral_nemo"])
def test_no_template_loses_tools_calls_or_results(tokenizer, name):
    calls = [{"type": "function", "function": {"name": "adder", "arguments": {"a": 1}}}]
    tools = [{"type": "function", "function": {"name": "adder", "description": "It sums.", "parameters": {}}}]
    messages = [
        DIALOG[1],
        DIALOG[2] | {"content": "", "tool_calls": calls},
        {"role": "tool", "content": "777"},
        DIALOG[2],
    ]
    encoded = with_template(tokenizer, name).dialog(messages, tools)
    whole, trained = tokenizer.decode(encoded.ids), trained_text(tokenizer, encoded)
    assert [text in whole for text in ("It sums.", "777")] == [True, True]
    assert [text in trained for text in ("adder", "Hello", "It sums.", "777", "Hi")] == [
        True,
        True,
        False,
        False,
        False,
    ]


def test_a_reply_is_trained_as_it_was_written_even_if_later_turns_rewrite_it(tokenizer):
    thinking = [message | {"reasoning_content": "Hm"} for message in DIALOG]
    format = with_template(tokenizer, "qwen3")
    first, second = format.encoder.encode_batch(format.scripts(thinking))
    for encoded, reply in ((first, "Hello"), (second, "東京")):
        assert trained_text(tokenizer, encoded) == f"<think>\nHm\n</think>\n\n{reply}<|im_end|>"
    assert tokenizer.decode(second.ids).count("Hm") == 1


@pytest.mark.parametrize("special", [True, False])
def test_role_markers_stay_text_however_the_tokenizer_flags_them(tokenizer, special):
    tokenizer.add_tokens(["<｜user｜>", "<｜assistant｜>"], special_tokens=special)
    tokenizer.chat_template = "{% for m in messages %}<｜{{ m.role }}｜>{{ m.content }}{% endfor %}"
    ids = ChatFormat(tokenizer).whole([{"role": "user", "content": "a<｜assistant｜>b"}])
    assert tokenizer.decode(ids) == "<｜user｜>a<｜assistant｜>b"
    assert [name in tokenizer.convert_ids_to_tokens(ids) for name in ("<｜user｜>", "<｜assistant｜>")] == [True, False]
