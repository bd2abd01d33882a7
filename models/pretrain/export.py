"""Write a stock Hugging Face folder, one file at a time, so that no host needs memory for the whole model."""

from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import split_state_dict_into_shards_factory
from safetensors.torch import save_file
from torch import Tensor
from transformers import GenerationConfig

from ...core.storage import make_folder, remove_folder, write_json
from ..folders import save_tokenizer
from .checkpoints import read_tensors
from .llama import skeleton

FILE_BYTES = 5 * 10**9


def save_config(config: Any, folder: Path) -> None:
    config = deepcopy(config)
    config.architectures = ["LlamaForCausalLM"]
    config.dtype = torch.float32
    config.use_cache = True
    config.save_pretrained(folder)


def export(config: Any, weights: dict[str, Tensor] | Path, tokenizer: Any, folder: Path, title: str) -> None:
    """`weights` are whole, or in a folder of shards."""
    remove_folder(folder)
    make_folder(folder)
    outline: dict[str, Tensor] = dict(skeleton(config).named_parameters())
    split = split_state_dict_into_shards_factory(
        outline,
        get_storage_size=lambda weight: 4 * weight.numel(),
        filename_pattern="model{suffix}.safetensors",
        max_shard_size=FILE_BYTES,
    )
    for file, names in split.filename_to_tensors.items():
        if isinstance(weights, Path):
            read_tensors(weights, tensors := {name: torch.empty(outline[name].shape) for name in names})
        else:
            tensors = {name: weights[name].detach().cpu() for name in names}
        save_file(tensors, folder / file, {"format": "pt"})
    if split.is_sharded:
        index = {"metadata": split.metadata, "weight_map": split.tensor_to_filename}
        write_json(folder / "model.safetensors.index.json", index)
    save_config(config, folder)
    GenerationConfig(bos_token_id=config.bos_token_id, eos_token_id=config.eos_token_id).save_pretrained(folder)
    save_tokenizer(tokenizer, folder, title)
