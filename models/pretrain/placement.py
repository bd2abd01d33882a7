"""How many ranks a stage gets, and how they are started."""

import os
import shutil
from collections.abc import Callable
from dataclasses import replace
from importlib.util import find_spec

from ...core.artifacts import Outcome
from ...core.errors import UserError
from ...core.recipe.parallel import Parallel
from ...core.recipe.shape import Shape
from ...core.schedule import Phase
from ..hardware import WORTH_SPREADING_BYTES, Hardware, count_gpus
from ..parallel import launchers
from ..parallel.layout import Degrees, check_batch, check_shape, degrees_of, named_ranks, replica_ranks

# About two minutes of a large GPU, which is what compiling takes to pay for itself.
WORTH_COMPILING_FLOPS = 3e16
# Enough to try all four dimensions on any machine.
CPU_RANKS = 16


def count_ranks(shape: Shape, hardware: Hardware, gpus: int) -> int:
    if launchers.current:
        return launchers.current.size
    least = replica_ranks(hardware.parallel)
    spare = gpus // least if hardware.device == "cuda" and 4 * shape.parameters(0) >= WORTH_SPREADING_BYTES else 1
    return named_ranks(hardware.parallel) or hardware.ranks or least * max(1, spare)


def checked_degrees(shape: Shape, stages: dict[str, list[Phase]], parallel: Parallel, ranks: int) -> dict[str, Degrees]:
    """A later stage that cannot run is refused before the first begins."""
    found = {name: degrees_of(parallel, ranks, name) for name in stages}
    for name, degrees in found.items():
        check_shape(shape, degrees)
        for phase in stages[name]:
            check_batch(phase, degrees, parallel)
    return found


def with_compiler(hardware: Hardware, flops: float) -> Hardware:
    """Triton builds its launchers with a C compiler, and a CPU's kernels take one for C++."""
    variable, names = ("CC", ["gcc", "clang"]) if hardware.device == "cuda" else ("CXX", ["g++", "clang++", "cl"])
    present = any(map(shutil.which, [os.environ[variable]] if variable in os.environ else names))
    if hardware.compile and not present:
        raise UserError(f"engine.compile takes a compiler, and none was found. Name one in {variable}, or turn it off.")
    pays = hardware.device == "cuda" and flops / hardware.size > WORTH_COMPILING_FLOPS and bool(find_spec("triton"))
    return replace(hardware, compile=present and pays) if hardware.compile is None else hardware


def on_ranks(job: Callable[[Hardware], Outcome], hardware: Hardware) -> Outcome:
    from ..ranks import thriftily

    if hardware.device == "mps" and hardware.size > 1:
        raise UserError("Several ranks cannot share an MPS device. Set engine.device to cpu, or use one rank.")
    if launchers.current:
        return launchers.current.run(job, hardware)
    most = count_gpus(hardware.device) or max(CPU_RANKS, os.cpu_count() or 1)
    if hardware.size > most:
        raise UserError(
            f"The degrees in engine.parallel take {hardware.size:,} ranks, and this machine has room for {most} on "
            f"{hardware.device}. Start `herder pretrain` with torchrun or srun, or lower them."
        )
    advice = "Raise the degrees in engine.parallel. `herder plan` estimates what they need."
    return thriftily(job, hardware, True, "The model", advice)[0]
