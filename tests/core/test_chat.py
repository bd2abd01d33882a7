import pytest
from transformers import AutoTokenizer

from herder.core.chat import TEMPLATE, ChatFormat, special_tokens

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
