"""Models as stock Hugging Face folders: loading them ready to chat, and saving them."""

from pathlib import Path
from typing import Any, NamedTuple

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSequenceClassification, AutoTokenizer

from ..core import chat
from ..core.artifacts import Source
from ..core.errors import UserError

CARD = """---
library_name: transformers
tags: [herder]
---

# {title}

Made with herder. The `manifest.json` beside this folder gives the settings, the inputs and the measurements.
"""


class Loaded(NamedTuple):
    model: Any
    format: chat.ChatFormat

    @property
    def context(self) -> int:
        """The longest sequence for which a mask of ours gives what the model's own would."""
        config = self.model.config.get_text_config()
        slides = "sliding_attention" in (getattr(config, "layer_types", None) or ["sliding_attention"])
        limits = [getattr(config, "max_position_embeddings", None), slides and getattr(config, "sliding_window", None)]
        return min(filter(None, limits), default=1 << 30)

    @property
    def stops(self) -> list[int]:
        stops = self.model.generation_config.eos_token_id
        stops = [*(stops if isinstance(stops, list) else [stops]), self.format.tokenizer.eos_token_id]
        example = self.format.dialog([{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}])
        return sorted({stop for stop in stops if stop is not None} | ({example.ids[-1]} & self.format.special))


def load_policy(source: Source, device: str) -> Loaded:
    return load(source, device, AutoModelForCausalLM)


def load_reward_model(source: Source, device: str, trained: bool) -> Loaded:
    """A model that is not `trained` yet gets a new head, from torch's random state."""
    if trained and not any("SequenceClassification" in name for name in read_config(source).architectures or []):
        raise UserError(f"{source.path} is not a reward model. `herder reward` trains one.")
    loaded = load(source, device, AutoModelForSequenceClassification, **({} if trained else {"num_labels": 1}))
    if not hasattr(loaded.model, "score") or loaded.model.config.num_labels != 1:
        raise UserError(f"{source.path} cannot be a reward model: it takes a decoder with one score for each token.")
    return loaded


def read_config(source: Source) -> Any:
    try:
        return AutoConfig.from_pretrained(source.path, revision=source.revision)
    except (OSError, ValueError) as error:
        raise UserError(f"{source.path} is not a model that transformers knows: {error}") from None


def load(source: Source, device: str, kind: Any, **options: Any) -> Loaded:
    config = read_config(source).get_text_config()
    others = set(getattr(config, "layer_types", None) or []) - {"full_attention", "sliding_attention"}
    try:
        model = kind.from_pretrained(source.path, revision=source.revision, dtype=torch.float32, **options)
        tokenizer = AutoTokenizer.from_pretrained(source.path, revision=source.revision)
    except (OSError, ValueError) as error:
        raise UserError(f"{source.path} could not be loaded: {str(error).splitlines()[0]}") from None
    plain = model._supports_attention_backend and model.config._attn_implementation == "sdpa"
    if others or not plain or getattr(config, "attn_logit_softcapping", None):
        raise UserError(f"{source.path} ({config.model_type}) is not plain attention, which shared prompts rely on.")
    if not tokenizer.chat_template:
        teach_chat_format(model, tokenizer)
    return Loaded(model.to(device).eval(), chat.ChatFormat(tokenizer))


def teach_chat_format(model: Any, tokenizer: Any) -> None:
    """Give a base model Llama 3's template and its tokens."""
    ended = tokenizer.eos_token_id
    names = [*chat.CHAT_TOKENS, *([] if tokenizer.bos_token else [chat.BEGIN])]
    tokenizer.add_tokens(names, special_tokens=True)
    fresh = tokenizer.convert_tokens_to_ids(names)
    tokenizer.bos_token = tokenizer.bos_token or chat.BEGIN
    tokenizer.eos_token, tokenizer.pad_token, tokenizer.chat_template = chat.END_OF_TURN, chat.PAD, chat.TEMPLATE
    if len(tokenizer) > model.get_input_embeddings().num_embeddings:
        model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    model.config.pad_token_id, model.config.eos_token_id = tokenizer.pad_token_id, tokenizer.eos_token_id
    if model.can_generate():
        stops = tokenizer.convert_tokens_to_ids([chat.END_OF_TURN, chat.END_OF_MESSAGE])
        model.generation_config.eos_token_id = stops + ([] if ended is None else [ended])
        model.generation_config.pad_token_id = tokenizer.pad_token_id
    # Pretraining never saw these tokens, and so pushed them all into one far corner. They start again among the rest.
    generator = torch.Generator().manual_seed(0)
    for layer in filter(None, (model.get_input_embeddings(), model.get_output_embeddings())):
        trained = layer.weight.data[: tokenizer.vocab_size]
        noise = torch.randn(len(fresh), trained.shape[1], generator=generator)
        layer.weight.data[fresh] = trained.mean(0) + 0.5 * trained.std(0) * noise


def save_model(model: Any, tokenizer: Any, folder: Path, title: str) -> None:
    model.config.use_cache = True
    model.save_pretrained(folder)
    # The loader's own options would be saved too, and with them a path of this machine.
    for option in ("name_or_path", "is_local", "local_files_only"):
        tokenizer.init_kwargs.pop(option, None)
    tokenizer.save_pretrained(folder)
    (folder / "README.md").write_text(CARD.format(title=title), encoding="utf-8")
