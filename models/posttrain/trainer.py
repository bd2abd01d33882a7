"""What the three trainers share: TRL's loop, fed with prefix batches, resumable after any crash."""

import logging
import math
import shutil
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, ClassVar

import torch
from accelerate.state import AcceleratorState
from datasets import Dataset
from torch import Tensor
from transformers import PrinterCallback, TrainerCallback

from ...core.errors import UserError
from ...core.progress import counting
from ...core.recipe.posttrain import Training
from ..folders import Loaded
from ..hardware import Hardware
from ..prefix import PrefixBatch, Tree, micro_batches, pack

for name in ("trl", "accelerate"):
    logging.getLogger(name).setLevel(logging.ERROR)


class Supervisor(TrainerCallback):
    """Shows progress, and keeps the latest whole checkpoint."""

    def __init__(self, folder: Path, seconds: float) -> None:
        self.folder, self.seconds, self.saved = folder, seconds, time.monotonic()

    def whole(self) -> list[Path]:
        return sorted(self.folder.glob("whole-*"))

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.update = counting("steps", state.max_steps)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.update(state.global_step, f"loss {state.log_history[-1]['loss']:.3f}" if state.log_history else "")
        control.should_save = state.global_step < state.max_steps and time.monotonic() - self.saved >= self.seconds

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        # The trainer writes its checkpoint in place, so a crash can leave half of one.
        (self.folder / f"checkpoint-{state.global_step}").rename(self.folder / f"whole-{state.global_step:012}")
        for older in self.whole()[:-1]:
            shutil.rmtree(older)
        self.saved = time.monotonic()


class PrefixTraining:
    """Stands before one of TRL's trainers. Its data set holds only the numbers of the trees."""

    arguments: ClassVar[Any]
    """TRL's config class for this trainer."""
    base_rate: ClassVar[float]
    """The default rate for a model of 100M parameters."""

    accelerator: Any
    state: Any
    _metrics: Any

    def __init__(
        self,
        loaded: Loaded,
        trees: list[Tree],
        config: Training,
        seed: int,
        hardware: Hardware,
        folder: Path,
        **options: Any,
    ) -> None:
        self.trees, self.hardware, self.pass_tokens = trees, hardware, hardware.pass_tokens(loaded.model)
        self.supervisor = Supervisor(folder, hardware.checkpoint_seconds)
        # Falls with size, to reach the paper's 1e-5 at about 405B parameters for SFT.
        rate = config.learning_rate or self.base_rate * (loaded.model.num_parameters() / 1e8) ** -0.4
        steps = config.steps or math.ceil(config.epochs * math.ceil(len(trees) / config.batch_size))
        # Accelerate keeps one device and precision for the whole process, and refuses to change them.
        AcceleratorState._reset_state(reset_partial_state=True)
        arguments = self.arguments(
            output_dir=str(folder),
            learning_rate=rate,
            max_steps=steps,
            per_device_train_batch_size=config.batch_size,
            # A warm-up's first step has a rate of 0, which a run of a step or two cannot spare.
            warmup_steps=math.ceil(config.warmup * steps) if steps > 3 else 0,
            seed=seed,
            use_cpu=hardware.device == "cpu",
            bf16=hardware.precision == "bf16",
            activation_checkpointing=False,
            remove_unused_columns=False,
            dataloader_pin_memory=False,
            logging_steps=1,
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
            **options,
        )
        # With several GPUs in one process the trainer would choose DataParallel, which TRL refuses.
        arguments._n_gpu = min(arguments.n_gpu, 1)
        super().__init__(  # type: ignore[call-arg]
            model=loaded.model,
            args=arguments,
            train_dataset=Dataset.from_dict({"tree": range(len(trees))}),
            data_collator=lambda rows: {"trees": [row["tree"] for row in rows]},
            processing_class=loaded.format.tokenizer,
            callbacks=[self.supervisor],
        )

    def terms(self, tree: Tree) -> int:
        """How many terms a tree adds to the batch's mean loss."""
        raise NotImplementedError

    def losses(self, model: Any, batch: PrefixBatch, numbers: Sequence[int]) -> Tensor:
        """The terms of the trees with these numbers."""
        raise NotImplementedError

    def training_step(self, model: Any, inputs: dict[str, Any], num_items_in_batch: Any = None) -> Tensor:
        """Every micro-batch is divided by the whole batch's terms, so the gradient does not depend on the cut."""
        trees = [self.trees[number] for number in inputs["trees"]]
        terms, total = sum(map(self.terms, trees)), torch.zeros((), device=self.accelerator.device)
        for part in micro_batches(trees, self.pass_tokens):
            piece = {"trees": inputs["trees"][part], "terms": terms}
            total += super().training_step(model, piece, num_items_in_batch)  # type: ignore[misc]
        if not total.isfinite():
            raise UserError(
                f"The loss is {total.item()} at step {self.state.global_step + 1}. Lower the learning rate."
            )
        return total

    def compute_loss(self, model: Any, inputs: dict[str, Any], *_: Any, **__: Any) -> Tensor:
        batch = pack([self.trees[number] for number in inputs["trees"]], self.accelerator.device)
        return self.losses(model, batch, inputs["trees"]).sum() / inputs["terms"]

    def record(self, name: str, values: Tensor) -> None:
        self._metrics["train"][name].append(values.detach().float().mean().item())

    def fit(self: Any) -> dict[str, Any]:
        self.remove_callback(PrinterCallback)
        whole = self.supervisor.whole()
        self.train(resume_from_checkpoint=str(whole[-1]) if whole else None)
        self.model = self.accelerator.unwrap_model(self.model, keep_fp32_wrapper=False).eval()
        last = [entry["loss"] for entry in self.state.log_history if "loss" in entry][-10:]
        return {"steps": self.state.global_step, "learning_rate": self.args.learning_rate, "loss": fmean(last)}

    def _prepare_dataset(self, dataset: Dataset, *_: Any) -> Dataset:
        return dataset

    def _send_telemetry(self) -> None:
        """herder sends none."""

    def create_model_card(self, *_: Any, **__: Any) -> None:
        """A checkpoint needs none."""
