"""The layers of a BERT-style encoder, for a classifier that reads only the first token's state."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

BERT = (
    "encoder",
    "attention.self.query attention.self.key attention.self.value attention.output.dense attention.output.LayerNorm "
    "intermediate.dense intermediate.intermediate_act_fn output.dense output.LayerNorm",
)
DISTILBERT = (
    "transformer",
    "attention.q_lin attention.k_lin attention.v_lin attention.out_lin sa_layer_norm "
    "ffn.lin1 ffn.activation ffn.lin2 output_layer_norm",
)
FAMILIES = dict.fromkeys(("bert", "roberta", "xlm-roberta", "camembert"), BERT) | {"distilbert": DISTILBERT}


class Layer(nn.Module):
    def __init__(self, parts: tuple[Any, ...], heads: int) -> None:
        super().__init__()
        self.heads, self.project = heads, nn.Linear(parts[0].in_features, 3 * parts[0].out_features, device="meta")
        self.project.weight = nn.Parameter(torch.cat([part.weight for part in parts[:3]]))
        self.project.bias = nn.Parameter(torch.cat([part.bias for part in parts[:3]]))
        self.out, self.first_norm, self.up = parts[3:6]
        self.activation: Callable[[Tensor], Tensor] = parts[6]
        self.down, self.second_norm = parts[7:]

    def forward(self, states: Tensor, attention_mask: Tensor | None = None, *_: Any, **__: Any) -> Tensor:
        attended = self.attend(states, None if attention_mask is None else attention_mask[:, :, :1])
        states = self.first_norm(self.out(attended).add_(states[:, : attended.shape[1]]))
        return self.second_norm(self.down(self.activation(self.up(states))).add_(states))

    def attend(self, states: Tensor, mask: Tensor | None) -> Tensor:
        query, key, value = self.project(states).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        return scaled_dot_product_attention(query, key, value, mask).transpose(1, 2).flatten(2)


class LastLayer(Layer):
    def attend(self, states: Tensor, mask: Tensor | None) -> Tensor:
        """With one query, the key and value matrices can be applied to it and to its result, and to no other token."""
        queries, keys, values = self.project.weight.unflatten(0, (3, self.heads, -1))
        query_bias, _, value_bias = self.project.bias.unflatten(0, (3, self.heads, -1))
        query = torch.einsum("bw,hcw->bhc", states[:, 0], queries) + query_bias
        # The keys' bias adds the same to every token's score, so the softmax does not see it.
        scores = (torch.einsum("bhc,hcw->bhw", query * query.shape[-1] ** -0.5, keys) @ states.mT).float()
        weights = (scores if mask is None else scores.masked_fill(~mask[:, 0], -torch.inf)).softmax(-1)
        attended = torch.einsum("bhw,hcw->bhc", weights.to(states.dtype) @ states, values) + value_bias
        return attended.flatten(1)[:, None]


def streamline(model: Any) -> list[Layer]:
    """Swap in layers that give the same logits for less work, and return them. Other architectures stay as they are."""
    config = model.config
    usual = (
        getattr(config, "position_embedding_type", "absolute") == "absolute" and config._attn_implementation == "sdpa"
    )
    if config.model_type not in FAMILIES or not usual or getattr(config, "is_decoder", False):
        return []
    stack, names = FAMILIES[config.model_type]
    encoder, parts = getattr(model.base_model, stack), attrgetter(*names.split())
    kinds = [Layer] * (len(encoder.layer) - 1) + [LastLayer]
    layers = [kind(parts(old), config.num_attention_heads) for kind, old in zip(kinds, encoder.layer, strict=True)]
    encoder.layer = nn.ModuleList(layers)
    return layers
