"""Pretraining as up to three artifacts, so that a change to a late stage keeps the earlier ones."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from ...core import schedule
from ...core.artifacts import Artifact, Draft, Outcome, Source, Step, digest
from ...core.progress import announce
from ...core.recipe.mix import Mix
from ...core.recipe.pretrain import Pretrain
from ...core.storage import local_copy
from ...core.workspace import Workspace
from ..hardware import choose_hardware, count_gpus
from ..trackers import check_trackers
from .endings import TERMINATED, Refused, Stopped, gate_outcome, noting_sigterm, stop_mark
from .placement import checked_degrees, count_ranks, on_ranks, with_compiler
from .start import check_vocabulary, llama_settings, settle, weights_folder

TITLES = {"initial": "initial stage", "long_context": "long context", "annealing": "annealing"}


def pretrain(
    workspace: Workspace, config: Pretrain, mix: Mix, tokens: Source, mixes: dict[str, Artifact], seed: int = 0
) -> list[Artifact]:
    """`mixes` has one for each of `mix`'s phases that training reaches."""
    stages, done = schedule.mixed_stages(config, mix), list[Artifact]()
    for name in stages:
        done.append(train_stage(workspace, name, config, stages, tokens, mixes, done[-1] if done else None, seed))
    return done


def anneal(
    workspace: Workspace, config: Pretrain, earlier: Artifact | None, tokens: Source, mix: Artifact, seed: int = 0
) -> Artifact:
    """The last stage alone, on any tokens of the same tokenizer.

    It follows a stage that was made with this `config`, or else begins with `config.start` at the peak rate.
    """
    stages = schedule.mixed_stages(config, Mix())
    return train_stage(workspace, "annealing", config, stages, tokens, {"annealing": mix}, earlier, seed)


def train_stage(
    workspace: Workspace,
    name: str,
    config: Pretrain,
    stages: dict[str, list[schedule.Phase]],
    tokens: Source,
    mixes: dict[str, Artifact],
    earlier: Artifact | None,
    seed: int,
) -> Artifact:
    config, start = settle(config)
    hardware = choose_hardware(workspace.engine)
    hardware = replace(hardware, ranks=count_ranks(config.model, hardware, count_gpus(hardware.device)))
    degrees = checked_degrees(config.model, stages, hardware.parallel, hardware.size)[name]
    check_trackers(hardware.report_to)
    stopping = False

    def work(draft: Draft) -> Outcome:
        nonlocal stopping
        stop_mark(draft).unlink(missing_ok=True)
        with noting_sigterm(draft):
            from .job import Job
            from .loop import train

            folder = local_copy(tokens.path)
            model = Path(earlier.model.path) if earlier else None
            if start and not earlier:
                check_vocabulary(model := weights_folder(start), folder / "tokenizer", str(config.start))
            paths = {own: mix.path for own, mix in mixes.items()}
            before = earlier.path if earlier else None
            job = Job(name, config, stages, folder, paths, model, before, seed, degrees, draft)
            flops = sum(phase.tokens * config.model.flops_per_token(0, phase.length) for phase in stages[name])
            outcome = on_ranks(partial(train, job), with_compiler(hardware, flops))
        # A signal that came after the last step lets this stage be committed, but not the next begin.
        stopping = stop_mark(draft).exists()
        return outcome

    # How often it validates, and whether a failed gate stops the run, change nothing in the model.
    settings = config.keyed() | {"validation": config.validation.keyed("every")}
    required = name == "long_context" and (settings[name]["gate"] or {}).pop("required", False)
    own = {key: settings[key] for key in ([] if earlier else ["model", "optimizer", "initial"]) + [name, "validation"]}
    keys = [mixes[phase.mix].key for phase in stages[name]]
    data = keys[0] if len(set(keys)) == 1 else digest(keys, [phase.steps for phase in stages[name]])
    inputs = {"tokens": tokens.key, "mix": data, "model": earlier.key if earlier else start and start.key}
    step = Step("pretrain", 3, own | {"seed": seed, "precision": hardware.precision}, inputs)
    made = workspace.build(TITLES[name], step, work)
    if stopping:
        announce(TITLES[name], "finished, and then stopped by SIGTERM. The same command goes on from here.")
        raise Stopped(TERMINATED)
    if required and made.done and (failed := [gate for gate in made.metrics["gates"] if not gate["passed"]]):
        raise Refused(gate_outcome(failed[0], required=True))
    return made


def validate(workspace: Workspace, model: Source, tokens: Source, mix: Artifact, length: int, most: int) -> Artifact:
    """Any Llama's loss on up to `most` held-out tokens of each of a mix's groups, on one device."""
    hardware = replace(choose_hardware(workspace.engine), ranks=1, compile=False)

    def work(_: Draft) -> Outcome:
        from ...core.mix import Mixture
        from ..ranks import perform
        from .validation import HeldOut, measure_model

        llama_settings(model)
        folder, weights = local_copy(tokens.path), weights_folder(model)
        check_vocabulary(weights, folder / "tokenizer", model.path)
        held_out = HeldOut(Mixture(mix.path, folder), length, most)
        return {"metrics": perform(partial(measure_model, weights, held_out), hardware)}

    settings = {"length": length, "tokens": most, "precision": hardware.precision}
    inputs = {"model": model.key, "tokens": tokens.key, "mix": mix.key}
    return workspace.build("validation", Step("validation", 1, settings, inputs), work)
