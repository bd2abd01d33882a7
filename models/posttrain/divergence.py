"""How far a policy has moved from its reference."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import kl_div

from ...core.artifacts import Source
from ...core.dialogs import Row, question, reply
from ..folders import load_policy
from ..hardware import Hardware
from ..prefix import PrefixBatch, token_logits
from ..ranks import spread
from .encoding import encode_dialogs
from .scoring import measure_trees

TOKENS_AT_ONCE = 256


def mean_divergence(policy: Source, reference: Source, rows: Sequence[Row], hardware: Hardware) -> float:
    """KL(policy ‖ reference) in nats: over the whole vocabulary at each token of a row's sample, summed by answer."""
    if policy.key == reference.key:
        return 0.0
    dialogs = [question(row) | {"completion": reply(row["samples"][0]["text"])} for row in rows]
    return spread(partial(divergence, policy, reference, dialogs), policy, replace(hardware, ranks=1))[0]


def divergence(policy: Source, reference: Source, dialogs: list[Row], hardware: Hardware) -> float:
    own, other = (load_policy(source, hardware.device, hardware.dtype) for source in (policy, reference))

    def measure(model: Any, batch: PrefixBatch) -> Tensor:
        ours, theirs = (token_logits(each, batch).split(TOKENS_AT_ONCE) for each in (model, other.model))
        return batch.sums(torch.cat([token_divergence(p, q) for p, q in zip(ours, theirs, strict=True)]))

    trees = encode_dialogs(own.format, dialogs, own.context).trees
    return measure_trees(own.model, trees, hardware, measure).sum().item() / max(1, len(trees))


def token_divergence(ours: Tensor, theirs: Tensor) -> Tensor:
    own, other = (logits.float().log_softmax(-1) for logits in (ours, theirs))
    return kl_div(other, own, reduction="none", log_target=True).sum(-1)
