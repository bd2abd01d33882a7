"""How large a recipe's pretraining is, and how it fits each device, without allocating anything."""

from dataclasses import asdict, replace
from typing import Any

from ..core.artifacts import Source
from ..core.inputs import find_model
from ..core.recipe.schema import Engine, Recipe
from ..core.schedule import Phase, stages
from ..models.hardware import USABLE, Hardware, hardware_of
from ..models.parallel.footprint import Footprint
from ..models.pretrain.placement import checked_degrees, count_ranks
from ..models.pretrain.start import llama_settings, settle
from .pretrain import tokenizer_of

GPU_GIGABYTES = 80


def vocabulary_of(recipe: Recipe, start: Source | None) -> int:
    if start:
        return llama_settings(start)["vocab_size"]
    tokenizer = tokenizer_of(recipe)
    if not tokenizer.name:
        return tokenizer.vocabulary + tokenizer.special_tokens
    from ..pipelines.tokens.tokenizer import read_named

    return read_named(find_model(tokenizer.name, "tokenizer"))[0].get_vocab_size()


def planned_hardware(engine: Engine) -> Hardware:
    """A plan is often made far from the machines that will train, so it is for GPUs unless the recipe says no."""
    device = "cuda" if engine.device == "auto" else engine.device
    precision = engine.precision if engine.precision != "auto" else "bf16" if device == "cuda" else "fp32"
    room = engine.device_gigabytes or (USABLE * GPU_GIGABYTES if device == "cuda" else None)
    return replace(hardware_of(engine, device, precision), device_gigabytes=room)


def stage_size(phases: list[Phase], footprint: Footprint) -> dict[str, Any]:
    """The memory is that of the phase that needs the most."""
    cuts = [footprint.cut(phase.sequences, phase.length) for phase in phases]
    cut = max(cuts, key=lambda own: sum(footprint.bytes(own).values()))
    steps = [phase.steps * footprint.degrees.data for phase in phases]
    computed = sum(count * own.passes * own.rows * own.length for count, own in zip(steps, cuts, strict=True))
    return {
        "steps": sum(phase.steps for phase in phases),
        "tokens": sum(phase.tokens for phase in phases),
        "degrees": asdict(footprint.degrees),
        "micro_batches": cut.passes,
        "micro_batch": [cut.rows, cut.length],
        "empty_share": 1 - sum(phase.tokens for phase in phases) / computed if footprint.degrees.ranks > 1 else 0,
        "activation_checkpointing": cut.recompute,
        "memory": footprint.bytes(cut),
        "memory_bytes": sum(footprint.bytes(cut).values()),
        "fits": footprint.fits(cut),
    }


def training_size(recipe: Recipe) -> dict[str, Any] | None:
    if not recipe.pretrain:
        return None
    (config, start), hardware = settle(recipe.pretrain), planned_hardware(recipe.engine)
    shape, vocabulary, phases = config.model, vocabulary_of(recipe, start), stages(config)
    hardware = replace(hardware, ranks=count_ranks(shape, hardware, gpus=1))
    by_stage = {
        name: stage_size(phases[name], Footprint(shape, vocabulary, degrees, hardware, name == "annealing"))
        for name, degrees in checked_degrees(shape, phases, hardware.parallel, hardware.size).items()
    }
    parameters, tokens = shape.parameters(vocabulary), sum(stage["tokens"] for stage in by_stage.values())
    return {
        "parameters": parameters,
        "tokens": tokens,
        "flops": 6.0 * parameters * tokens,
        "model": shape.model_dump(),
        "peak_rate": config.optimizer.peak_rate,
        "ranks": hardware.size,
        "device": hardware.device,
        "precision": hardware.precision,
        "device_bytes": hardware.capacity,
        "stages": by_stage,
    }
