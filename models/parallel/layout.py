"""The arithmetic of parallelism: the degrees, each stage's layers, and the counts that a schedule can take."""

from dataclasses import dataclass
from math import ceil

from ...core.errors import UserError
from ...core.recipe.parallel import Parallel
from ...core.recipe.shape import Shape
from ...core.schedule import Phase

SECTION = "engine.parallel"


@dataclass(frozen=True)
class Degrees:
    tensor: int = 1
    context: int = 1
    pipeline: int = 1
    data: int = 1
    interleave: int = 1

    @property
    def ranks(self) -> int:
        return self.tensor * self.context * self.pipeline * self.data

    @property
    def stages(self) -> int:
        return self.pipeline * self.interleave

    def layers(self, stage: int, layers: int) -> range:
        """The embedding and the head each count as a layer, so the first and last stages are lighter by one."""
        first, end = ((layers + 2) * own // self.stages - 1 for own in (stage, stage + 1))
        return range(max(0, first), min(layers, end))

    def padded(self, length: int) -> int:
        """Context ranks take two equal chunks each, and tensor ranks split those between the matrices."""
        unit = self.tensor * (2 * self.context if self.context > 1 else 1)
        return unit * ceil(length / unit)

    def takes(self, passes: int) -> bool:
        """1F1B must fill the pipeline. Interleaved, it goes in equal rounds of at least as many passes as ranks."""
        return passes >= self.pipeline and (self.interleave == 1 or passes % (passes // self.pipeline) == 0)

    def next_count(self, passes: int) -> int:
        while not self.takes(passes):
            passes += 1
        return passes


def replica_ranks(parallel: Parallel) -> int:
    """Those that hold one model between them, at every stage of pretraining."""
    return parallel.tensor * parallel.pipeline * max(parallel.context, parallel.long_context or 1)


def named_ranks(parallel: Parallel) -> int | None:
    return parallel.data and parallel.tensor * parallel.context * parallel.pipeline * parallel.data


def degrees_of(parallel: Parallel, ranks: int, stage: str) -> Degrees:
    if (named := named_ranks(parallel)) not in (None, ranks):
        raise UserError(f"The degrees in {SECTION} take {named:,} ranks, and {ranks:,} were launched.")
    name = "long_context" if parallel.long_context and stage != "initial" else "context"
    context = getattr(parallel, name)
    data, left = divmod(ranks, replica := parallel.tensor * context * parallel.pipeline)
    if left:
        raise UserError(f"{SECTION}: tensor × {name} × pipeline is {replica:,}, which must divide the {ranks:,} ranks.")
    return Degrees(parallel.tensor, context, parallel.pipeline, data, parallel.interleave)


def check_shape(shape: Shape, degrees: Degrees) -> None:
    if shape.kv_heads % degrees.tensor or shape.ffn % degrees.tensor:
        raise UserError(
            f"{SECTION}.tensor is {degrees.tensor}, and must divide the model's kv_heads ({shape.kv_heads}) "
            f"and its ffn ({shape.ffn})."
        )
    if degrees.interleave > 1 and degrees.pipeline == 1:
        raise UserError(f"{SECTION}.interleave is {degrees.interleave}, which takes a pipeline degree above 1.")
    if degrees.stages > shape.layers + 2:
        raise UserError(
            f"{SECTION}: pipeline × interleave is {degrees.stages} stages, and the model has only {shape.layers} "
            "layers, an embedding and a head to share among them."
        )


def check_batch(phase: Phase, degrees: Degrees, parallel: Parallel) -> None:
    rows, passes = ceil(phase.sequences / degrees.data), parallel.micro_batches
    batch = f"a batch of {phase.sequences:,} × {phase.length:,} tokens"
    if parallel.data and phase.sequences < degrees.data:
        raise UserError(f"{SECTION} has {degrees.data:,} data ranks, and {batch} has too few sequences for them.")
    if phase.length < 2 * degrees.context:
        raise UserError(
            f"{SECTION}: a context degree of {degrees.context} takes two chunks each, too many for {batch}."
        )
    if passes and not degrees.takes(passes):
        schedule = f"{'an interleaved' if degrees.interleave > 1 else 'a'} pipeline of {degrees.pipeline} ranks"
        raise UserError(
            f"{SECTION}.micro_batches is {passes}, which the schedule of {schedule} cannot take. "
            f"The next count that it can is {degrees.next_count(passes)}."
        )
    if passes and rows < passes:
        raise UserError(
            f"{SECTION}.micro_batches is {passes}, and {batch} gives each data rank only {rows} sequence(s). "
            "Raise batch_tokens, or lower the setting."
        )
