"""A rank's share of the model: the loss and gradients of a batch, or only its scores."""

from functools import lru_cache, partial
from math import ceil
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.distributed.tensor import DTensor
from transformers.models.llama.modeling_llama import LlamaRotaryEmbedding

from ..hardware import Hardware
from ..parallel.footprint import Cut, Footprint
from ..parallel.layout import Degrees
from ..parallel.mesh import Mesh, local
from ..parallel.pipeline import Pipeline, add_from_other_end
from ..parallel.sharding import release, shard_weights, split_matrices
from .batches import UNSCORED, Pass, Rows, pass_of, passes_of
from .lanes import deal, side_by_side, take_gradients, twin_of
from .llama import EMBEDDING, Part, skeleton
from .loss import Head, powers_of
from .start import shape_of


class Learner:
    def __init__(self, config: Any, degrees: Degrees, hardware: Hardware, averaging: bool = False) -> None:
        """The weights have memory but no values yet."""
        self.config = config
        self.hardware = hardware
        self.mesh = Mesh(degrees, hardware)
        self.shape = shape_of(config.to_dict())
        self.footprint = Footprint(self.shape, config.vocab_size, degrees, hardware, averaging)
        self.cut = lru_cache(self.footprint.cut)
        self.pipelines: dict[tuple[Cut, bool], Pipeline] = {}
        model = skeleton(config)
        stages = range(self.mesh.pipeline, degrees.stages, degrees.pipeline)
        self.parts = [self.place(Part(model, stage, degrees, hardware)) for stage in stages]
        self.weights: dict[str, Tensor] = {name: own for part in self.parts for name, own in part.weights().items()}
        self.has_copy = config.tie_word_embeddings and "lm_head.weight" in self.weights
        """Whether this is the last rank of a pipeline, with a copy of the first's embeddings."""
        if self.has_copy:
            self.weights[EMBEDDING] = self.weights.pop("lm_head.weight")
        self.rotate_as(config)

    def place(self, part: Part) -> Part:
        mesh, tensor = self.mesh, self.mesh.degrees.tensor
        if tensor > 1:
            split_matrices(part, mesh.weights["matrix"])
            part.head = Head(powers_of, mesh.weights["matrix"], mesh.tensor * ceil(self.config.vocab_size / tensor))
        if self.hardware.compile:
            part.head = part.head._replace(powers_of=torch.compile(powers_of))
            for layer in part.layers.values():
                layer.compile()
        if mesh.split:
            shard_weights(part, mesh.weights["shard"], self.hardware)
        return part.to_empty(device=self.hardware.device)

    def rotate_as(self, config: Any) -> None:
        self.twins: list[Part] = []
        for part in self.parts:
            part.rotary = LlamaRotaryEmbedding(config).to(self.hardware.device)

    def pipeline(self, cut: Cut, learning: bool) -> Pipeline:
        """Only the latest is kept, since each has buffers for all its passes."""
        if (cut, learning) not in self.pipelines:
            tokens = cut.rows * cut.length // self.mesh.degrees.context
            made = Pipeline(self.parts, self.mesh, cut.passes, tokens, self.shape.width, self.hardware.dtype)
            self.pipelines = {(cut, learning): made}
        return self.pipelines[cut, learning]

    def run(self, rows: Rows, cut: Cut, weight: float | None = None) -> np.ndarray:
        """Return this rank's share of each row's loss and of its misses. With a `weight` for the loss, it learns."""
        if self.hardware.device == "cpu" and not (self.mesh.split or self.hardware.compile):
            passes = self.run_in_lanes(rows, cut, weight)
        elif self.mesh.degrees.pipeline == 1:
            self.parts[0].run(passes := passes_of(rows, cut, self.mesh), weight, cut.recompute)
        else:
            passes = passes_of(rows, cut, self.mesh)
            for part in self.parts:
                part.expect(passes, weight, cut.recompute)
            self.pipeline(cut, weight is not None).run([own.tokens for own in passes], weight is not None)
        found = np.zeros((2, cut.passes * cut.rows))
        for own in passes:
            if own.scores is not None and self.mesh.tensor == 0:
                found += [np.bincount(own.rows, values, found.shape[1]) for values in own.scores.cpu().numpy()]
        return found

    def run_in_lanes(self, rows: Rows, cut: Cut, weight: float | None) -> list[Pass]:
        [model] = self.parts
        vocabulary = self.config.vocab_size
        most = self.footprint.copies(cut)
        tokens = min(cut.rows * cut.length, self.footprint.pass_tokens)
        dealt = deal(rows.positions, self.shape, vocabulary, most, tokens)
        lanes = [[pass_of(rows, places, "cpu") for places in lane] for lane in dealt]
        self.twins += [twin_of(model) for _ in range(len(lanes) - 1 - len(self.twins))]
        parts = [model, *self.twins][: len(lanes)]
        tasks = [partial(part.run, lane, weight, cut.recompute) for part, lane in zip(parts, lanes, strict=True)]
        side_by_side(tasks, rows.tokens.size * self.shape.flops_per_token(vocabulary, cut.length))
        for twin in parts[1:] if weight is not None else []:
            take_gradients(model, twin)
        return [own for lane in lanes for own in lane]

    def learn(self, rows: Rows, sequences: int) -> tuple[float, float, float]:
        """Leave the gradients of the mean loss of a batch of `sequences`, of which `rows` are this data rank's.

        Return that loss, the gradients' norm, and the mean number of tokens that a token attends to.
        """
        mesh, cut = self.mesh, self.cut(sequences, rows.tokens.shape[1])
        counts = mesh.total([(rows.targets != UNSCORED).sum(), rows.positions.sum(), rows.positions.size])
        # All the ranks that share a data rank's rows have counted them.
        weight = mesh.degrees.ranks / mesh.degrees.data / counts[0] if counts[0] else 0.0
        loss = self.run(rows, cut, weight)[0].sum() * weight
        if self.config.tie_word_embeddings and mesh.degrees.pipeline > 1 and EMBEDDING in self.weights:
            add_from_other_end(gradient_of(self.weights[EMBEDDING]), mesh)
        loss, squares = mesh.total([loss, self.squared_norm()])
        return float(loss), float(squares) ** 0.5, float(1 + counts[1] / counts[2])

    @torch.no_grad()
    def squared_norm(self) -> float:
        """Of the gradients that no other rank counts."""
        weights = (own for name, own in self.weights.items() if not (self.has_copy and name == EMBEDDING))
        counted = [gradient_of(own) for own in weights if self.mesh.tensor == 0 or not is_replicated(own)]
        return torch.nn.utils.get_total_norm(counted).item() ** 2

    @torch.no_grad()
    def score(self, rows: Rows) -> np.ndarray:
        """The summed loss of each row, and its number of missed targets. Every rank is given all the rows."""
        (count, length), mesh = rows.tokens.shape, self.mesh
        first, end = (count * rank // mesh.degrees.data for rank in (mesh.data, mesh.data + 1))
        cut, found = self.cut(count, length, learning=False), np.zeros((2, count))
        # Each new shape would be compiled anew.
        with torch.compiler.set_stance("force_eager"):
            found[:, first:end] = self.run(Rows(*(array[first:end] for array in rows)), cut)[:, : end - first]
        for part in self.parts:
            release(part)
        return mesh.total(found)


@torch.no_grad()
def gradient_of(weight: Tensor) -> Tensor:
    assert weight.grad is not None
    return local(weight.grad)


def is_replicated(weight: Tensor) -> bool:
    return isinstance(weight, DTensor) and weight.placements[-1].is_replicate()
