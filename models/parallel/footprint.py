"""What pretraining keeps on one device, and the micro-batches that therefore fit."""

from dataclasses import dataclass
from functools import cached_property
from math import ceil
from typing import NamedTuple

from ...core.recipe.shape import Shape
from ..hardware import Hardware
from ..memory import GPU_PASS_TOKENS
from .layout import Degrees

# Beyond this, a layer's activations outgrow a CPU's cache.
CPU_PASS_VALUES, CPU_PASS_TOKENS = 1 << 19, 1024
CPU_LOGITS, GPU_LOGITS = 1 << 22, 1 << 30
# Without FlashAttention, weights over up to so many keys are kept for the backward pass, and the rest computed again.
KEPT_KEYS = 1024
# With four passes to each of its ranks, a pipeline is idle for under a fifth of a step.
PASSES_TO_A_STAGE = 4


class Cut(NamedTuple):
    """One data rank's share of a batch, as passes of equal shape. Empty rows fill them up."""

    passes: int
    rows: int
    length: int
    recompute: bool = False


def logit_rows(vocabulary: int, device: str) -> int:
    """Tokens whose logits are held at once."""
    return max(512, CPU_LOGITS // vocabulary) if device != "cuda" else GPU_LOGITS // vocabulary


@dataclass(frozen=True)
class Footprint:
    shape: Shape
    vocabulary: int
    degrees: Degrees
    hardware: Hardware
    averaging: bool = False

    @property
    def pass_tokens(self) -> int:
        """On one context rank, if memory allows."""
        on_cpu = max(CPU_PASS_TOKENS, CPU_PASS_VALUES // self.shape.width)
        return self.hardware.micro_batch_tokens or (on_cpu if self.hardware.device == "cpu" else GPU_PASS_TOKENS)

    @cached_property
    def capacity(self) -> int:
        return self.hardware.capacity

    def cut(self, sequences: int, length: int, learning: bool = True) -> Cut:
        degrees, hardware = self.degrees, self.hardware
        share, length = ceil(sequences / degrees.data), degrees.padded(length)
        passes = ceil(share / max(1, self.pass_tokens * degrees.context // length))
        if degrees.pipeline > 1 and not hardware.micro_batch_tokens:
            passes = max(passes, min(share, PASSES_TO_A_STAGE * degrees.pipeline))
        named = hardware.parallel.micro_batches if learning else None
        # Of the counts that give rows of one size, only the least is worth trying.
        sizes = range(ceil(share / passes), 0, -1)
        counts = [named] if named else sorted({degrees.next_count(ceil(share / rows)) for rows in sizes})
        choices = [False, True] if hardware.activation_checkpointing is None else [hardware.activation_checkpointing]
        cuts = [Cut(count, ceil(share / count), length, recompute) for recompute in choices for count in counts]
        return next((cut for cut in cuts if self.fits(cut)), cuts[-1])

    def fits(self, cut: Cut) -> bool:
        """Each time that memory has run out, activations count double."""
        parts = self.bytes(cut)
        return sum(parts.values()) + (self.hardware.thrift - 1) * parts["activations"] <= self.capacity

    def copies(self, cut: Cut) -> int:
        """How many passes one process has room to run at once, each with gradients of its own."""
        parts = self.bytes(cut)
        each = 4 * self.shape.parameters(self.vocabulary) + sum(parts.values()) - parts["state"]
        return max(1, (self.capacity - parts["state"]) // each)

    def bytes(self, cut: Cut) -> dict[str, int]:
        """On the fullest rank."""
        ranks = (self.rank_bytes(cut, rank) for rank in range(self.degrees.pipeline))
        return {name: int(size) for name, size in max(ranks, key=lambda parts: sum(parts.values())).items()}

    def rank_bytes(self, cut: Cut, rank: int) -> dict[str, float]:
        shape = self.shape
        degrees = self.degrees
        value = 2 if self.hardware.precision == "bf16" else 4
        layers = [len(degrees.layers(own, shape.layers)) for own in range(rank, degrees.stages, degrees.pipeline)]
        last = rank == degrees.pipeline - 1
        table = self.vocabulary * shape.width / degrees.tensor
        tables = 1 if shape.tie_embeddings and degrees.pipeline == 1 else (rank == 0) + last
        layer = shape.layer_matrices / degrees.tensor
        values = sum(layers) * layer + tables * table
        if degrees.ranks == 1:
            working = 2 * values * (value == 2)
        elif degrees.pipeline > 1:  # Its gradients are added up whole, and scattered after the last pass.
            working = (value + 4) * values
        else:
            gathered = 2 * layer + tables * table if self.hardware.parallel.reshard else values
            working = value * gathered + (value + 4) * max(layer, tables * table)
        tokens = cut.rows * cut.length // degrees.context
        logits = min(tokens, logit_rows(self.vocabulary, self.hardware.device)) * self.vocabulary / degrees.tensor
        return {
            "state": (16 + 4 * self.averaging) * values / (degrees.data * degrees.context),
            "working_weights": working,
            "activations": value * tokens * self.kept_values(cut, rank, max(layers)),
            "logits": last * ((8 if value == 2 and not self.hardware.compile else 4) * logits + 4 * table),
        }

    def kept_values(self, cut: Cut, rank: int, layers: int) -> float:
        """For each token of a pass, in all the passes that await their backward half."""
        shape, degrees = self.shape, self.degrees
        stream = shape.width / degrees.tensor
        attention = 2 * shape.channels * (shape.heads + shape.kv_heads * degrees.context)
        if (self.hardware.device, self.hardware.precision) != ("cuda", "bf16"):
            attention += shape.heads * min(cut.length, KEPT_KEYS) // 2
        layer = 4 * stream + 2 * shape.width + (attention + 4 * shape.ffn) / degrees.tensor
        behind = degrees.pipeline - 1 - rank
        if degrees.interleave > 1:
            behind = 2 * behind + (degrees.interleave - 1) * (cut.passes // (cut.passes // degrees.pipeline))
        waiting = layers * min(behind + 1, cut.passes * degrees.interleave)
        buffers = 2 * cut.passes * degrees.interleave * stream * (degrees.pipeline > 1)
        # The layer whose backward pass is under way has gradients besides.
        return buffers + layer / 2 + (waiting * stream + layer if cut.recompute else waiting * layer)
