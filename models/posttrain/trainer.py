"""What the three trainers share: TRL's loop and losses, fed with prefix batches, on any number of ranks."""

import logging
import math
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from statistics import fmean
from typing import Any, ClassVar, NoReturn

import numpy as np
import torch
from datasets import Dataset
from torch import Tensor
from torch.distributed.tensor import DTensor
from transformers import PrinterCallback
from trl.trainer.utils import entropy_from_logits

from ...core.artifacts import Outcome
from ...core.errors import UserError
from ..hardware import Hardware
from ..memory import plan_training, trained_values
from ..parallel.sharding import release
from ..prefix import PrefixBatch, cut_passes, log_probs_of, pack, taking_batches, token_logits
from ..ranks import everyones
from ..trackers import reporting
from ..trees import Tree
from .checkpoints import Checkpointing, Supervisor, latest_checkpoint
from .encoding import Examples
from .order import shuffled_batches
from .parallel import place, syncing
from .reporting import combine
from .training import Job, Learner

for name in ("trl", "accelerate"):
    logging.getLogger(name).setLevel(logging.ERROR)

LORA_RATE = 10


class PrefixTraining(Checkpointing):
    """Stands before one of TRL's trainers. Every rank runs the whole loop, and takes its share of each batch."""

    arguments: ClassVar[Any]
    """TRL's config class for this trainer."""
    base_rate: ClassVar[float]
    """The default rate for a model of 100M parameters."""
    stage: ClassVar[str]
    title: ClassVar[str]

    args: Any
    model: Any
    _metrics: Any

    def __init__(
        self,
        learner: Learner,
        examples: Examples,
        held_out: Examples,
        arguments: Any,
        job: Job,
        hardware: Hardware,
        **options: Any,
    ) -> None:
        self.learner = learner
        self.job = job
        self.hardware = hardware
        self.examples = examples
        self.held_out = held_out
        self.trees = examples.trees + held_out.trees
        self.batches: dict[int, list[list[int]]] = {}
        self.checks = range(len(examples.trees), len(self.trees))
        """The numbers of the held-out trees."""
        model, config = learner.loaded.model, job.config
        self.plan = plan_training(model, hardware, max(tree.size for tree in examples.trees))
        arguments.activation_checkpointing = self.plan.checkpointing
        # Falls with size, to about 2e-5 for SFT at 8B parameters.
        rate = self.base_rate * (model.num_parameters() / 1e8) ** -0.4 * (LORA_RATE if config.lora else 1)
        arguments.learning_rate = config.learning_rate or rate
        self.parallel = place(model, hardware, self.plan.sharded)
        self.weights = [weight for weight in model.parameters() if weight.requires_grad]
        self.supervisor = Supervisor(job.draft, hardware, bool(held_out.trees))
        # The loop only counts these rows. What a step trains on follows from the seed and the step's number.
        rows = Dataset.from_dict({"row": range(len(examples.trees))})
        os.environ["TENSORBOARD_LOGGING_DIR"] = str(job.draft.path / "logs")
        super().__init__(  # type: ignore[call-arg]
            model=model,
            args=arguments,
            train_dataset=rows,
            eval_dataset=rows,
            data_collator=lambda _: {},
            processing_class=learner.loaded.format.tokenizer,
            callbacks=[self.supervisor],
            **options,
        )
        # A mixture's balancing loss is computed across a forward pass, so it would depend on how a batch is cut.
        self.aux_loss_enabled = False

    def terms(self, tree: Tree) -> int:
        """How many terms a tree adds to the batch's mean loss."""
        raise NotImplementedError

    def mean_loss(self, batch: PrefixBatch, numbers: Sequence[int]) -> Tensor:
        """The mean of the terms of the trees with these numbers."""
        raise NotImplementedError

    def summary(self, measured: dict[str, float]) -> dict[str, float]:
        """What the manifest says of the held-out rows, given TRL's metrics on them."""
        raise NotImplementedError

    def token_outputs(self, batch: PrefixBatch) -> dict[str, Tensor]:
        """What TRL's own head gives for each trained token. Its statistics cost time, so they wait for a reader."""
        with self.hardware.autocast():
            logits = token_logits(self.parallel, batch)
        log_probs, plain = log_probs_of(logits, batch.targets), logits.detach()
        if self.reported:
            entropy = entropy_from_logits(plain).float()
            top = plain.argmax(-1) == batch.targets
            return {"log_probs": log_probs, "entropy": entropy, "is_top1": top, "mean_logits": plain.mean(-1).float()}
        blank = torch.zeros_like(log_probs)
        return {"log_probs": log_probs, "entropy": blank, "is_top1": blank.bool(), "mean_logits": blank}

    @property
    def reported(self) -> bool:
        return bool(self.hardware.report_to or getattr(self.job.config.trl, "report_to", "none") != "none")

    def passes(self, numbers: Sequence[int]) -> Iterator[tuple[PrefixBatch, list[int], bool, bool]]:
        """This rank's passes: the batch, its trees, whether it counts, and whether it is the last.

        Ranks keep in step, so one with nothing to do makes a pass that does not count.
        """
        cut = cut_passes(self.model, [self.trees[n] for n in numbers], self.plan.pass_tokens, self.hardware.size)
        own = cut[self.hardware.rank :: self.hardware.size]
        for part in own:
            chosen = [numbers[index] for index in part] or [min(numbers, key=lambda n: self.trees[n].size)]
            yield pack(self.model, [self.trees[n] for n in chosen]), chosen, bool(part), part is own[-1]
        release(self.model)

    def run(self, numbers: Sequence[int], learn: bool) -> dict[str, float]:
        """The batch's loss and TRL's metrics. Each pass is weighted by its terms, so the cut does not matter."""
        self.model.train(learn)
        terms = sum(self.terms(self.trees[n]) for n in numbers)
        records = []
        logged = self._metrics
        for batch, chosen, counts, last in self.passes(numbers):
            weight = counts * sum(self.terms(self.trees[n]) for n in chosen) / terms
            self._metrics = dict.fromkeys(logged, found := defaultdict[str, list[float]](list))
            with torch.set_grad_enabled(learn), taking_batches(self.model), syncing(self.parallel, last):
                loss = self.mean_loss(batch, chosen)
                if learn:  # The ranks' gradients are averaged.
                    (loss * weight * self.hardware.size).backward()
            records.append((weight, {name: values[-1] for name, values in found.items()} | {"loss": loss.item()}))
        self._metrics = logged
        return combine(list(chain(*everyones(records, self.hardware))), self.reported)

    def batch(self, step: int) -> list[int]:
        trees, size = self.examples.trees, self.job.config.batch_size
        epoch, index = divmod(step, math.ceil(len(trees) / size))
        if epoch not in self.batches:
            self.batches = {epoch: shuffled_batches(trees, size, self.job.seed, epoch, self.args.max_steps)}
        return self.batches[epoch][index]

    def reached(self) -> list[int]:
        """The examples that the run takes. One that is shorter than an epoch does not take all."""
        steps = min(self.args.max_steps, math.ceil(len(self.examples.trees) / self.job.config.batch_size))
        return sorted(number for step in range(steps) for number in self.batch(step))

    def training_step(self, *_: Any) -> Tensor:
        step, hardware = self.state.global_step, self.hardware
        # Dropout then needs no state from a checkpoint.
        torch.manual_seed(np.random.SeedSequence([self.job.seed, step, hardware.rank]).generate_state(1)[0])
        # The optimizer takes its memory only after the first step, which would make that step too easy a trial.
        unborn = trained_values(self.model) if hardware.device == "cuda" and not self.optimizer.state else 0
        ballast = torch.empty(2, unborn // (hardware.size if self.plan.sharded else 1), device=hardware.device)
        metrics = self.run(numbers := self.batch(step), learn=True)
        del ballast
        if not math.isfinite(loss := metrics.pop("loss")):
            self.give_up(f"The loss is {loss} at step {step + 1}")
        for name, value in metrics.items():
            self._metrics["train"][name].append(value)
        trees = [self.trees[number] for number in numbers]
        self.state.num_input_tokens_seen += sum(len(t.prompt) + len(r.ids) for t in trees for r in t.responses)
        self._metrics["train"]["num_tokens"] = [self.state.num_input_tokens_seen]
        return torch.tensor(loss, device=self.args.device)

    def _get_grad_norm(self, *args: Any, **kwargs: Any) -> Tensor:
        """The loop calls this just before the optimizer's step."""
        norm = super()._get_grad_norm(*args, **kwargs)  # type: ignore[misc]
        norm = norm.full_tensor() if isinstance(norm, DTensor) else norm
        if not norm.isfinite():
            self.give_up(f"The gradient's norm is {norm.item()} at step {self.state.global_step + 1}")
        return norm

    def give_up(self, cause: str) -> NoReturn:
        kept = self.supervisor.last_good(self.state.global_step)
        advice = f" The last good checkpoint is {kept}." if kept else ""
        raise UserError(f"{cause}. Lower the learning rate.{advice}")

    def evaluate(self: Any, *_: Any, **__: Any) -> dict[str, float]:
        self.measured = self.run(self.checks, learn=False)
        self.log(metrics := {f"eval_{name}": value for name, value in self.measured.items()})
        self.control = self.callback_handler.on_evaluate(self.args, self.state, self.control, metrics)
        return metrics

    def fit(self: Any) -> Outcome:
        self.remove_callback(PrinterCallback)
        if self.hardware.device == "cpu":  # A new accelerator holds nothing, and `keeping_freed_memory` collects.
            self.accelerator.free_memory = lambda: None
        latest = latest_checkpoint(self.job.draft.scratch)
        with reporting(self.args.report_to):
            self.train(resume_from_checkpoint=latest and str(latest))
        # No loss has been computed with what the last step made.
        if not all(weight.detach().sum().isfinite() for weight in self.weights):
            self.give_up("The last step left weights that are not finite")
        last = [entry["loss"] for entry in self.state.log_history if "loss" in entry][-10:]
        metrics = {"steps": self.state.global_step, "learning_rate": self.args.learning_rate, "loss": fmean(last)}
        if self.held_out.trees:
            metrics |= self.summary(self.measured)
        if self.held_out.counts["read"]:
            metrics["validation"] = self.held_out.counts
        return {"counts": self.examples.counts, "metrics": metrics}

    def _prepare_dataset(self, dataset: Dataset, *_: Any) -> Dataset:
        return dataset

    def _send_telemetry(self) -> None:
        """herder sends none."""
