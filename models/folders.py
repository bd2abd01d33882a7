"""Models as stock Hugging Face folders: loading them ready to chat, and saving them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors import SafetensorError
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSequenceClassification, AutoTokenizer

from ..core import chat
from ..core.artifacts import Source
from ..core.errors import UserError
from .architecture import context_length, end_tokens, keep_lower_layers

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
        return context_length(self.model.config)

    @property
    def stops(self) -> list[int]:
        last = self.format.dialog([chat.ASK, chat.REPLY]).ids[-1]
        return end_tokens(self.model, self.format.tokenizer.eos_token_id, last if last in self.format.special else None)


def load_policy(source: Source, device: str, dtype: torch.dtype = torch.float32) -> Loaded:
    if is_reward_model(source):
        raise UserError(f"{source.path} is a reward model, and this takes a model that writes text.")
    return load(source, device, AutoModelForCausalLM, dtype=dtype)


def load_as_saved(source: Source, device: str, dtype: torch.dtype) -> Any:
    """A base model is given no chat tokens here, since they would shift its odds."""
    if is_reward_model(source):
        raise UserError(f"{source.path} is a reward model. Name it with --reward, and evaluate one that writes text.")
    return load_weights(source, AutoModelForCausalLM, dtype=dtype).to(device).eval()


def is_reward_model(source: Source) -> bool:
    return any("SequenceClassification" in name for name in read_config(source).architectures or [])


def load_reward_model(
    source: Source, device: str, trained: bool, dtype: torch.dtype = torch.float32, depth: float = 1
) -> Loaded:
    """A model that is not `trained` yet gets a new head, from torch's random state."""
    if trained and not is_reward_model(source):
        raise UserError(f"{source.path} is not a reward model. `herder reward` trains one.")
    config = read_config(source)
    if not trained:
        config.num_labels = 1
    # One that has been cut before, or trained as a whole, has its best layer last.
    if depth < 1 and not is_reward_model(source):
        keep_lower_layers(config, depth)
    loaded = load(source, device, AutoModelForSequenceClassification, dtype=dtype, config=config)
    if trained and loaded.format.taught:
        raise UserError(f"{source.path} has no chat template, so the form in which it reads dialogs is not known.")
    if not hasattr(loaded.model, "score") or loaded.model.config.num_labels != 1:
        raise UserError(f"{source.path} cannot be a reward model: it takes a decoder with one score for each token.")
    return loaded


def start_reward_model(source: Source, depth: float = 1, dtype: torch.dtype = torch.float32) -> Loaded:
    """A stock classifier reads the last token that is not padding, so padding must not be what ends a dialog."""
    model, format = loaded = load_reward_model(source, "cpu", trained=False, dtype=dtype, depth=depth)
    if format.tokenizer.pad_token_id in (None, format.whole([chat.ASK, chat.REPLY])[-1]):
        format.tokenizer.add_special_tokens({"pad_token": chat.PAD})
        if len(format.tokenizer) > model.get_input_embeddings().num_embeddings:
            model.resize_token_embeddings(len(format.tokenizer), mean_resizing=False)
    model.config.get_text_config().pad_token_id = format.tokenizer.pad_token_id
    return loaded


def read_config(source: Source) -> Any:
    try:
        return AutoConfig.from_pretrained(source.path, revision=source.revision)
    except (OSError, ValueError) as error:
        raise UserError(f"{source.path} is not a model that transformers knows: {error}") from None


def context_of(source: Source) -> int:
    return context_length(read_config(source))


@contextmanager
def loading(source: Source) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, SafetensorError) as error:
        raise UserError(f"{source.path} could not be loaded: {str(error).splitlines()[0]}") from None


def load_weights(source: Source, kind: Any, **options: Any) -> Any:
    """`kind` is one of transformers' `Auto` classes."""
    with loading(source):
        return kind.from_pretrained(source.path, revision=source.revision, **options)


def load_tokenizer(source: Source) -> Any:
    with loading(source):
        return AutoTokenizer.from_pretrained(source.path, revision=source.revision)


def load_format(source: Source) -> chat.ChatFormat:
    """It reads no weights. A base model gets Llama 3's template and its tokens."""
    read_config(source)
    tokenizer = load_tokenizer(source)
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise UserError(f"{source.path} has no tokenizer.json, which marking the assistant's tokens takes.")
    if tokenizer.chat_template:
        return chat.ChatFormat(tokenizer)
    names = [*chat.CHAT_TOKENS, *([] if tokenizer.bos_token else [chat.BEGIN])]
    tokenizer.add_tokens(names, special_tokens=True)
    taught = chat.Taught(tokenizer.convert_tokens_to_ids(names), tokenizer.eos_token_id)
    tokenizer.bos_token = tokenizer.bos_token or chat.BEGIN
    tokenizer.eos_token = chat.END_OF_TURN
    tokenizer.pad_token = chat.PAD
    tokenizer.chat_template = chat.TEMPLATE
    return chat.ChatFormat(tokenizer, taught)


def load(source: Source, device: str, kind: Any, **options: Any) -> Loaded:
    format = load_format(source)
    model = load_weights(source, kind, **options)
    if format.taught:
        teach_chat_format(model, format.tokenizer, *format.taught)
    return Loaded(model.to(device).eval(), format)


def teach_chat_format(model: Any, tokenizer: Any, fresh: list[int], ended: int | None) -> None:
    if len(tokenizer) > model.get_input_embeddings().num_embeddings:
        model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    model.config.pad_token_id = tokenizer.pad_token_id
    model.config.eos_token_id = tokenizer.eos_token_id
    if model.can_generate():
        stops = tokenizer.convert_tokens_to_ids([chat.END_OF_TURN, chat.END_OF_MESSAGE])
        model.generation_config.eos_token_id = stops + ([] if ended is None else [ended])
        model.generation_config.pad_token_id = tokenizer.pad_token_id
    # Pretraining never saw these tokens, and so pushed them all into one far corner. They start again among the rest.
    generator = torch.Generator().manual_seed(0)
    for layer in filter(None, (model.get_input_embeddings(), model.get_output_embeddings())):
        trained = layer.weight.data[: tokenizer.vocab_size]
        noise = torch.randn(len(fresh), trained.shape[1], generator=generator)
        layer.weight.data[fresh] = (trained.mean(0) + 0.5 * trained.std(0) * noise).to(trained.dtype)


def save_model(model: Any, tokenizer: Any, folder: Path, title: str, weights: Any = None) -> None:
    """`weights` stand in for the model's own."""
    model.config.use_cache = True
    model.save_pretrained(folder, state_dict=weights)
    save_tokenizer(tokenizer, folder, title)


def save_tokenizer(tokenizer: Any, folder: Path, title: str) -> None:
    """And the model's card."""
    # The loader's own options would be saved too, and with them a path of this machine.
    for option in ("name_or_path", "is_local", "local_files_only"):
        tokenizer.init_kwargs.pop(option, None)
    tokenizer.save_pretrained(folder)
    (folder / "README.md").write_text(CARD.format(title=title), encoding="utf-8")
