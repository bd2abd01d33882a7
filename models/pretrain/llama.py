"""transformers' Llama: its config from a recipe's shape, and its modules as stages of a pipeline."""

from collections import deque
from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint
from transformers import LlamaConfig, LlamaForCausalLM

from ...core.recipe.pretrain import LongContext
from ...core.recipe.shape import Shape
from ..hardware import Hardware
from ..parallel.layout import Degrees
from ..parallel.mesh import gather, local
from .batches import Pass
from .loss import Head, HeadLoss

EMBEDDING = "model.embed_tokens.weight"


def llama_config(shape: Shape, vocabulary: int, length: int, **special_ids: Any) -> LlamaConfig:
    settings: dict[str, Any] = {
        "vocab_size": vocabulary,
        "num_hidden_layers": shape.layers,
        "hidden_size": shape.width,
        "intermediate_size": shape.ffn,
        "num_attention_heads": shape.heads,
        "num_key_value_heads": shape.kv_heads,
        "head_dim": shape.channels,
        "tie_word_embeddings": shape.tie_embeddings,
        "max_position_embeddings": length,
        "initializer_range": min(0.02, (0.4 / shape.width) ** 0.5),
        "rms_norm_eps": 1e-5,
        "rope_parameters": {"rope_type": "default", "rope_theta": shape.rope_theta},
    }
    return LlamaConfig(**settings, **special_ids)


def stretch(config: Any, long: LongContext) -> None:
    """Llama 3's RoPE scaling, from the length that the model has been trained at. A model keeps any that it has."""
    if long.lengths[-1] > config.max_position_embeddings and config.rope_parameters["rope_type"] == "default":
        config.rope_parameters = config.rope_parameters | {
            "rope_type": "llama3",
            "factor": long.rope_factor,
            "low_freq_factor": long.rope_low,
            "high_freq_factor": long.rope_high,
            "original_max_position_embeddings": config.max_position_embeddings,
        }


def skeleton(config: Any) -> Any:
    """The model with no memory behind its weights. Its layers take their attention from each pass."""
    with torch.device("meta"):
        model = LlamaForCausalLM(deepcopy(config))
    model.config._attn_implementation = "herder"
    # Rows are not padded, so a padding token is text like any other.
    model.model.embed_tokens.padding_idx = None
    return model


class Part(nn.Module):
    """The modules of one stage. With no pipeline, that is the whole model."""

    def __init__(self, model: Any, stage: int, degrees: Degrees, hardware: Hardware) -> None:
        super().__init__()
        self.stage, self.hardware = stage, hardware
        layers, last = model.model.layers, stage == degrees.stages - 1
        self.embed_tokens = model.model.embed_tokens if stage == 0 else None
        self.layers = nn.ModuleDict({str(number): layers[number] for number in degrees.layers(stage, len(layers))})
        self.norm = model.model.norm if last else None
        self.lm_head = None
        if last and not (model.config.tie_word_embeddings and stage == 0):
            self.lm_head = nn.Linear(model.config.hidden_size, model.config.vocab_size, bias=False, device="meta")
        self.rotary: Any = None
        self.head = Head()
        self.expect([], None, False)

    def expect(self, passes: Sequence[Pass], weight: float | None, recompute: bool) -> None:
        """A schedule hands a stage only tensors, but it does so in order. With no `weight`, it only scores."""
        self.waiting = deque(passes)
        self.weight = weight
        self.recompute = recompute

    def run(self, passes: Sequence[Pass], weight: float | None, recompute: bool) -> None:
        """As the only stage."""
        self.expect(passes, weight, recompute)
        with torch.set_grad_enabled(weight is not None):
            for own in passes:
                loss = self(own.tokens)
                if weight is not None:
                    loss.backward()

    def weights(self) -> dict[str, nn.Parameter]:
        """By their names in the whole model."""
        return {name if "lm_head" in name else f"model.{name}": weight for name, weight in self.named_parameters()}

    def forward(self, hidden: Tensor) -> Tensor:
        """From tokens or hidden states, to hidden states or the loss."""
        own, dtype = self.waiting.popleft(), self.hardware.dtype
        if self.embed_tokens is not None:
            hidden = self.embed_tokens(hidden).to(dtype, copy=True)
        angles = self.rotary(torch.empty(0, device=hidden.device), own.positions)
        options = {"position_embeddings": angles, "attender": own.documents}
        with self.hardware.autocast():
            for layer in self.layers.values():
                if self.recompute and self.weight is not None:
                    hidden = checkpoint(layer, hidden, use_reentrant=False, preserve_rng_state=False, **options)
                else:
                    hidden = layer(hidden, **options)
        if self.norm is None:
            return hidden
        hidden = self.norm(hidden).squeeze(0).to(dtype)
        hidden = gather(hidden, self.head.mesh) if self.head.mesh else hidden
        table: Any = self.embed_tokens if self.lm_head is None else self.lm_head
        hidden = hidden.index_select(0, own.scored)
        loss, own.scores = HeadLoss.apply(hidden, local(table.weight), own.targets, self.head, self.weight)
        return loss
