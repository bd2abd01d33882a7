"""One stage of pretraining on one rank, from its first step or its last checkpoint to a saved model."""

import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import Any

from transformers import PreTrainedTokenizerFast

from ...core.artifacts import Outcome
from ...core.schedule import Phase, falls_due, learning_rate, reached
from ...core.storage import copy_tree
from ..hardware import Hardware
from ..ranks import announce
from .batches import Rows
from .checkpoints import Checkpoints, read_place, read_tensors, write_place
from .endings import TERMINATED, Diverged, Refused, Stopped, gate_outcome, noting_sigterm, stop_mark
from .export import export, save_config
from .gate import Gatekeeper
from .job import STATE, Job
from .journal import Journal, keeping_journal
from .learner import Learner
from .state import State
from .validation import HeldOut


def train(job: Job, hardware: Hardware) -> Outcome:
    with noting_sigterm(job.draft):
        return Stage(job, hardware).run()


def ahead(read: Callable[[int], Rows], steps: range) -> Iterator[Rows]:
    """The next batch is read while this one is trained on."""
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(read, steps.start)
        for step in steps:
            rows, coming = coming.result(), reader.submit(read, step + 1)
            yield rows


class Stage:
    def __init__(self, job: Job, hardware: Hardware) -> None:
        self.job, self.hardware, config = job, hardware, job.config
        self.steps = {name: sum(phase.steps for phase in phases) for name, phases in job.stages.items()}
        self.gate = config.long_context.gate if job.name == "long_context" and config.long_context else None
        self.averages = config.annealing.checkpoints if job.name == "annealing" and config.annealing else 0
        self.tokenizer = PreTrainedTokenizerFast.from_pretrained(job.tokens / "tokenizer")
        self.learner = Learner(job.config_after(self.tokenizer), job.degrees, hardware, bool(self.averages))
        self.mesh = self.learner.mesh
        self.state = State(self.learner.weights, bool(self.averages))
        self.held_out = HeldOut(job.mixture(job.phases[-1]), reached(config)[-1].length, config.validation.tokens)
        self.measured: tuple[int, dict[str, Any]] | None = None
        self.validate_every = config.validation.every or self.held_out.interval(job.phases)
        folder = job.draft.scratch / "checkpoints"
        self.checkpoints = Checkpoints(folder, hardware.keep_checkpoints, self.mesh, self.describe)
        self.resume()
        self.place = self.state.place
        self.saved_step = self.state.place.step
        self.saved_at = time.monotonic()

    def resume(self) -> None:
        if self.mesh.total(not self.job.draft.scratch.is_dir()):
            raise Refused(f"Not every host has {self.job.draft.path}. The workspace must be on a shared file system.")
        if latest := self.checkpoints.latest():
            read_tensors(latest, self.state.tensors())
            self.state.place = read_place(latest)
            self.say(f"going on from step {self.state.place.step:,}")
            return
        self.job.begin(self.state, self.learner.config)
        if self.gate:
            self.learner.rotate_as(self.job.config_before(self.tokenizer))
            self.state.place.short_loss = self.held_out.measure(self.learner)["mean_validation_loss"]
            self.learner.rotate_as(self.learner.config)

    def run(self) -> Outcome:
        phases, taken = self.job.phases, self.place.taken
        try:
            with keeping_journal(self.job.draft.path, self.place, self.steps[self.job.name], self.hardware) as journal:
                self.hold_at_gate(journal)
                while len(taken) <= len(phases):
                    self.train_phase(phases[len(taken) - 1], journal)
                    self.hold_at_gate(journal)
        finally:
            self.checkpoints.wait()
        return self.finish()

    def train_phase(self, phase: Phase, journal: Journal | None) -> None:
        place, mesh = self.place, self.mesh
        data = self.job.mixture(phase).sequences(phase.length, place.cursors)

        def read(step: int) -> Rows:
            return Rows.of(*data.batch(step, phase.sequences, mesh.data, mesh.degrees.data))

        started = time.perf_counter()
        for rows in ahead(read, range(place.taken[-1], phase.steps)):
            entry, context = self.step(rows, phase, journal)
            if journal:
                tokens = phase.sequences * phase.length
                flops = tokens * self.learner.shape.flops_per_token(self.learner.config.vocab_size, 2 * context - 1)
                entry |= journal.speed(time.perf_counter() - started, tokens, flops, self.job.tokens_left(place))
            ended = self.try_gate(phase, entry) or place.taken[-1] == phase.steps
            last = ended and len(place.taken) == len(self.job.phases)
            if last:
                self.state.take_average()
            if last or (place.step - place.began) % self.validate_every == 0:
                entry |= self.validate()
            if journal:
                journal.write(entry, last)
            if ended:
                break
            started = time.perf_counter()
        place.cursors = data.cursors(place.taken[-1] * phase.sequences)
        place.taken.append(0)

    def step(self, rows: Rows, phase: Phase, journal: Journal | None) -> tuple[dict[str, Any], float]:
        """A checkpoint is taken between the gradients and the update, so its weights have shown a finite loss."""
        place, config = self.place, self.job.config
        loss, norm, context = self.learner.learn(rows, phase.sequences)
        if not math.isfinite(loss + norm):
            raise self.diverged(
                f"The loss of step {place.step + 1:,} is {loss:.4g}, with a gradient norm of {norm:.4g}"
            )
        late = time.monotonic() - self.saved_at >= self.hardware.checkpoint_seconds
        due, stopping = self.mesh.total([late and self.mesh.leads, stop_mark(self.job.draft).exists()])
        if due or stopping:
            self.save(journal)
        if stopping:
            self.checkpoints.latest()
            self.say(f"stopped by SIGTERM. The same command goes on from step {place.step:,}.")
            raise Stopped(TERMINATED)
        rate = learning_rate(config, self.steps, place.step, place.began if self.job.name == "annealing" else None)
        self.state.update(config.optimizer, rate, norm)
        place.step = place.step + 1
        place.tokens = place.tokens + phase.sequences * phase.length
        place.taken[-1] += 1
        if falls_due(place.taken[-1], self.averages, phase.steps):
            self.state.add_to_average()
        entry = {"step": place.step, "tokens": place.tokens, "length": phase.length, "learning_rate": rate}
        return entry | {"loss": loss, "gradient_norm": norm}, context

    def save(self, journal: Journal | None) -> None:
        if self.place.step > self.saved_step:
            if journal:
                journal.sync()
            self.checkpoints.save(self.state)
            self.saved_step, self.saved_at = self.place.step, time.monotonic()

    def describe(self, checkpoint: Path) -> None:
        save_config(self.learner.config, checkpoint)
        copy_tree(self.job.tokens / "tokenizer", checkpoint)

    def validate(self) -> dict[str, Any]:
        if not self.measured or self.measured[0] != self.place.step:
            self.measured = self.place.step, self.held_out.measure(self.learner)
        if not math.isfinite(self.measured[1]["mean_validation_loss"] or 0):
            raise self.diverged(f"The validation loss after step {self.place.step:,} is not finite")
        return self.measured[1]

    def try_gate(self, phase: Phase, entry: dict[str, Any]) -> bool:
        """Return whether it has ended this length."""
        if not self.gate:
            return False
        entry |= Gatekeeper(self.gate, self.learner, self.tokenizer).check(self.place, phase, self.validate)
        if decided := len(self.place.gates) == len(self.place.taken):
            self.say(gate_outcome(self.place.gates[-1]))
        return decided

    def hold_at_gate(self, journal: Journal | None) -> None:
        failed = [own for own in self.place.gates if not own["passed"]]
        if failed and self.gate and self.gate.required:
            self.check_weights()
            self.save(journal)
            self.checkpoints.latest()
            raise Refused(gate_outcome(failed[0], required=True))

    def say(self, text: str) -> None:
        if self.mesh.leads:
            announce(f"  {self.job.name.replace('_', ' ')}", text)

    def check_weights(self) -> None:
        if self.mesh.total(not self.state.finite()):
            raise self.diverged(f"Step {self.place.step:,} left weights that are not finite")

    def diverged(self, cause: str) -> Diverged:
        advice = f" pretrain.start can go on from {latest}." if (latest := self.checkpoints.latest()) else ""
        return Diverged(cause, f"Lower pretrain.optimizer.peak_rate.{advice}")

    def finish(self) -> Outcome:
        job = self.job
        place = self.place
        config = self.learner.config
        path = self.job.draft.path
        self.check_weights()
        validation, shards = self.validate(), job.draft.scratch / "weights"
        if job.name != "annealing":
            self.checkpoints.write(path / STATE, self.state.moments())
        if self.mesh.split:
            self.checkpoints.write(shards, self.state.weights)
        if not self.mesh.leads:
            return {}
        if job.name != "annealing":
            write_place(path / STATE, asdict(place))
        title = f"Base model, after the {job.name.replace('_', '-')} stage of pretraining"
        export(config, shards if self.mesh.split else self.state.weights, self.tokenizer, path / "model", title)
        metrics = job.summary(place, self.learner.shape, config.vocab_size) | validation
        return {"metrics": metrics | ({"gates": place.gates} if self.gate else {})}
