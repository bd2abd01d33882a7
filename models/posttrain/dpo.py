"""DPO with formatting tokens masked, plus the chosen response's negative log-likelihood."""

import shutil
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from trl import DPOConfig, DPOTrainer

from ...core.artifacts import Draft, Outcome, Step, digest, ensure, locate
from ...core.recipe.training import Dpo as Settings
from ...core.storage import atomically
from ..hardware import Hardware
from ..parallel.mesh import split_like
from ..prefix import PrefixBatch, token_log_probs
from ..ranks import counting, everyones
from .encoding import Examples, encode_rankings
from .reward import PairTraining
from .sft import Sft
from .training import Job, Learner

REFERENCE = "reference.safetensors"


class Absent(torch.nn.Module):
    """Given no reference model, TRL would load a second copy of the policy, or else hash all its weights."""

    def __init__(self, config: Any) -> None:
        super().__init__()
        self.config = config


class Dpo(PairTraining, DPOTrainer):
    arguments = DPOConfig
    encode = staticmethod(encode_rankings)
    load = staticmethod(Sft.load)
    stage, title = "DPO", "Chat model, after DPO"
    base_rate = 3e-5

    def __init__(
        self, learner: Learner, examples: Examples, held_out: Examples, arguments: Any, job: Job, hardware: Hardware
    ) -> None:
        assert isinstance(job.config, Settings)
        self.settings, arguments.beta = job.config, job.config.beta
        model, format = learner.loaded
        super().__init__(learner, examples, held_out, arguments, job, hardware, ref_model=Absent(model.config))
        self.precompute_ref_logps = True
        self.formatting = torch.tensor(sorted(format.special), dtype=torch.long, device=hardware.device)
        moving = self.settings.reference_decay is not None
        self.average = [weight.detach().clone() for weight in self.weights] if moving else []
        # Held-out pairs are always measured against the model at the start.
        self.reference = self.stored_reference([*([] if moving else self.reached()), *self.checks])

    @torch.no_grad()
    def measure(self, numbers: Sequence[int], update: Callable[[int], None] = lambda _: None) -> dict[int, Tensor]:
        """For each response of these trees, its log-probability with its formatting tokens, and without."""
        self.model.eval()
        found: dict[int, Tensor] = {}
        for batch, chosen, _, _ in self.passes(numbers):
            with self.hardware.autocast():
                log_probs = token_log_probs(self.model, batch)
            sums = [batch.sums(log_probs), batch.sums(log_probs * ~torch.isin(batch.targets, self.formatting))]
            sizes = [len(self.trees[number].responses) for number in chosen]
            found.update(zip(chosen, torch.stack(sums, 1).cpu().split(sizes), strict=True))
            update(min(len(numbers), len(found) * self.hardware.size))
        return found

    def stored_reference(self, numbers: list[int]) -> dict[int, Tensor]:
        """An artifact of its own, which any run from this model on these trees finds, whatever its settings."""
        if not numbers:
            return {}
        trees = [self.trees[number] for number in numbers]
        own = self.job.draft.scratch / REFERENCE
        tokens = digest([digest(tree.as_lists()) for tree in trees])
        inputs = {"model": self.job.start.key, "data": tokens}
        step = Step("reference", 1, {"precision": self.hardware.precision}, inputs)
        found: dict[int, Tensor] = {}
        # A resumed policy is no longer the reference, so the run keeps a copy from before its first checkpoint.
        if not everyones(own.exists() or locate(self.job.artifacts, step).done, self.hardware)[0]:
            measured = self.measure(numbers, counting("reference", len(numbers)))
            for share in everyones({number: sums.tolist() for number, sums in measured.items()}, self.hardware):
                found |= {number: torch.tensor(sums) for number, sums in share.items()}

        def write(draft: Draft) -> Outcome:
            save_file({"log_probs": torch.cat([found[number] for number in numbers])}, draft.path / REFERENCE)
            return {"metrics": {"rankings": len(numbers)}}

        if self.hardware.rank == 0 and not own.exists():
            with atomically(own) as partial:
                shutil.copyfile(ensure(self.job.artifacts, step, write).path / REFERENCE, partial)
        everyones(None, self.hardware)
        stored = load_file(own)["log_probs"].split([len(tree.responses) for tree in trees])
        return dict(zip(numbers, stored, strict=True))

    @torch.no_grad()
    def swap(self) -> None:
        for weight, averaged in zip(self.weights, self.average, strict=True):
            held = weight.clone()
            weight.copy_(averaged)
            averaged.copy_(held)

    def run(self, numbers: Sequence[int], learn: bool) -> dict[str, float]:
        """A moving reference is no second model: its weights take the policy's place for one forward pass."""
        if learn and (decay := self.settings.reference_decay):
            torch._foreach_lerp_(self.average, [weight.detach() for weight in self.weights], 1 - decay)
            self.swap()
            self.reference |= self.measure(numbers)
            self.swap()
        return super().run(numbers, learn)

    def mean_loss(self, batch: PrefixBatch, numbers: Sequence[int]) -> Tensor:
        """The preference term is TRL's, on rows that hold only the tokens that it counts."""
        outputs = self.token_outputs(batch)
        sides = self.sides(numbers)
        masking = self.settings.mask_formatting
        counted = ~(torch.isin(batch.targets, self.formatting) & masking)
        lengths = batch.sums(torch.ones_like(batch.owners))
        columns = torch.arange(len(counted), device=counted.device) - (lengths.cumsum(0) - lengths)[batch.owners]
        width = max(sum(response.trained) for number in numbers for response in self.trees[number].responses)

        def rows(values: Tensor) -> Tensor:
            return values.new_zeros(len(lengths), width).index_put((batch.owners, columns), values * counted)[sides]

        mask = torch.nn.functional.pad(rows(torch.ones_like(columns)), (1, 0))
        reference = torch.cat([self.reference[number] for number in numbers])[:, int(masking)].to(sides.device)
        inputs = dict(zip(("ref_chosen_logps", "ref_rejected_logps"), reference[sides].chunk(2), strict=True))
        inputs |= dict.fromkeys(("input_ids", "attention_mask", "completion_mask"), mask)
        padded = SimpleNamespace(**{name: rows(values) for name, values in outputs.items()})
        preference = self.compute_loss(lambda **_: padded, inputs)
        nll = -(batch.sums(outputs["log_probs"]) / lengths)[sides.chunk(2)[0]].mean()
        self._metrics["train"]["nll_loss"].append(nll.item())
        return preference + self.settings.nll_weight * nll

    def summary(self, measured: dict[str, float]) -> dict[str, float]:
        return {"accuracy": measured["rewards/accuracies"], "validation_loss": measured["loss"]}

    def moving_parts(self) -> dict[str, Any]:
        return super().moving_parts() | {"reference": self.average}

    def restore_parts(self, parts: dict[str, Any]) -> None:
        super().restore_parts(parts)
        self.average = list(map(split_like, self.weights, parts["reference"]))
