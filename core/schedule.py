"""Pretraining as arithmetic: the steps of each stage, and the rate at each step."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from itertools import pairwise

from .recipe.mix import Mix
from .recipe.pretrain import Pretrain, Ramp


@dataclass(frozen=True)
class Phase:
    """A run of steps with one shape of batch and one mix."""

    steps: int
    sequences: int
    length: int
    mix: str = "initial"

    @property
    def tokens(self) -> int:
        return self.steps * self.sequences * self.length


def phase(tokens: float, batch_tokens: int, length: int) -> Phase:
    sequences = max(1, round(batch_tokens / length))
    return Phase(max(1, round(tokens / (sequences * length))), sequences, length)


def reached(config: Pretrain) -> list[Ramp]:
    """The steps of the ramp that the initial stage lasts for. Later stages go on from the last."""
    return [step for step in config.initial.ramp if step.after < config.initial.tokens] or [config.initial.ramp[-1]]


def stages(config: Pretrain) -> dict[str, list[Phase]]:
    ramp = reached(config)
    ends = [*(step.after for step in ramp[1:]), config.initial.tokens]
    found = {"initial": [phase(end - s.after, s.batch_tokens, s.length) for s, end in zip(ramp, ends, strict=True)]}
    batch_tokens, length = ramp[-1].batch_tokens, ramp[-1].length
    if not config.initial.tokens:
        del found["initial"]
    if long := config.long_context:
        found["long_context"] = [phase(long.tokens / len(long.lengths), batch_tokens, n) for n in long.lengths]
        length = long.lengths[-1]
    if config.annealing:
        found["annealing"] = [phase(config.annealing.tokens, batch_tokens, length)]
    return found


def starts_of(mix: Mix) -> dict[str, int]:
    """The token at which each mix of the initial stage begins."""
    return dict(zip(mix.phases(), [0, *(change.after for change in mix.changes)], strict=False))


def mixed_stages(config: Pretrain, mix: Mix) -> dict[str, list[Phase]]:
    """The stages with each phase's mix named. A change of mix cuts a phase at the first step that begins after it."""
    found = {name: [replace(own, mix=name) for own in phases] for name, phases in stages(config).items()}
    if "initial" not in found:
        return found
    whole = found["initial"]
    found["initial"] = []
    seen = 0
    starts = starts_of(mix)
    for own in whole:
        batch = own.sequences * own.length
        firsts = [min(own.steps, max(0, -((seen - start) // batch))) for start in starts.values()]
        for name, first, end in zip(starts, firsts, [*firsts[1:], own.steps], strict=True):
            if end > first:
                found["initial"].append(replace(own, steps=end - first, mix=name))
        seen += own.tokens
    return found


def budgets(config: Pretrain | None, mix: Mix) -> dict[str, int]:
    """The tokens that each mix is asked for. Without pretraining, `mix.budget` is all of the initial stage."""
    found = Counter[str]()
    if not config:
        spans = pairwise([*(min(start, mix.budget or 0) for start in starts_of(mix).values()), mix.budget or 0])
        shares = {name: end - start for name, (start, end) in zip(starts_of(mix), spans, strict=True)}
        return {name: tokens for name, tokens in shares.items() if tokens or name == "initial"}
    for phases in mixed_stages(config, mix).values():
        for own in phases:
            found[own.mix] += own.tokens
    return dict(found)


def learning_rate(config: Pretrain, steps: dict[str, int], step: int, annealing_from: int | None = None) -> float:
    """Warm-up, then a cosine that holds at its end. Annealing goes from there to zero.

    `step` counts from 0. Annealing begins sooner than `steps` say if gates have passed early.
    """
    settings = config.optimizer
    if annealing_from is None:
        annealing_from = steps.get("initial", 0) + steps.get("long_context", 0)
    if step >= annealing_from:
        left = 1 - (step - annealing_from) / steps["annealing"]
        return left * (learning_rate(config, steps, annealing_from - 1) if annealing_from else settings.peak_rate)
    first_stage = next(iter(steps.values()))
    # With a twentieth of a few hundred steps, small models stall at the loss of a unigram model.
    usual = min(8000, max(first_stage // 20, min(100, first_stage // 4)))
    warmup = usual if settings.warmup_steps is None else settings.warmup_steps
    if step < warmup:
        return settings.peak_rate * (step + 1) / warmup
    progress = min(1, (step + 1 - warmup) / max(1, (settings.decay_steps or first_stage) - warmup))
    above_final = (1 - settings.final_rate) * (1 + math.cos(math.pi * progress)) / 2
    return settings.peak_rate * (settings.final_rate + above_final)


def falls_due(done: int, times: int, steps: int) -> bool:
    """Whether one of so many evenly spaced `times` falls on the step just `done`. The last step is always one."""
    return done * times // steps > (done - 1) * times // steps
