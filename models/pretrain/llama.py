"""A recipe's shape as transformers' Llama, and its loss under the document mask."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from transformers import LlamaConfig

from ...core.recipe.pretrain import LongContext, Shape


def llama_config(shape: Shape, vocabulary: int, length: int, **special_ids: Any) -> LlamaConfig:
    settings: dict[str, Any] = {
        "vocab_size": vocabulary,
        "num_hidden_layers": shape.layers,
        "hidden_size": shape.width,
        "intermediate_size": shape.ffn,
        "num_attention_heads": shape.heads,
        "num_key_value_heads": shape.kv_heads,
        "tie_word_embeddings": shape.tie_embeddings,
        "max_position_embeddings": length,
        "rms_norm_eps": 1e-5,
        "rope_parameters": {"rope_type": "default", "rope_theta": shape.rope_theta},
    }
    return LlamaConfig(**settings, **special_ids)


def stretch(config: Any, long: LongContext) -> None:
    """Llama 3's RoPE scaling, from the length that the model has been trained at."""
    config.rope_parameters = config.rope_parameters | {
        "rope_type": "llama3",
        "factor": long.rope_factor,
        "low_freq_factor": long.rope_low,
        "high_freq_factor": long.rope_high,
        "original_max_position_embeddings": config.max_position_embeddings,
    }
    config.max_position_embeddings = long.lengths[-1]


def scored(positions: Tensor) -> Tensor:
    """Which tokens have a target. A document's last token cannot know what document comes next."""
    return positions[:, 1:] > 0


def summed_loss(model: Any, tokens: Tensor, positions: Tensor) -> Tensor:
    # transformers keeps documents apart where positions restart, but only given no attention mask and no cache.
    logits = model(input_ids=tokens[:, :-1], position_ids=positions[:, :-1], use_cache=False).logits
    targets = torch.where(scored(positions), tokens[:, 1:], -100)
    return cross_entropy(logits.flatten(0, 1).float(), targets.flatten(), reduction="sum")
