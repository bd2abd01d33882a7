"""Fine-tune an encoder on classes or on scores."""

import math
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.nn.functional import cross_entropy, mse_loss
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from ...core.artifacts import Draft, Outcome, Source
from ...core.classifiers import Notes
from ...core.encoders import context_of, first_tokens, like_lengths, padded
from ...core.errors import UserError
from ...core.progress import counting
from ...core.recipe.classifiers import Transformer
from ..folders import save_model
from ..hardware import Hardware
from .state import State

WARMUP = 0.1
PASS_TOKENS = {"cpu": 2048, "cuda": 8192, "mps": 4096}


def load(base: Source, classes: Sequence[str], seed: int) -> tuple[Any, Any]:
    names = list(classes) or ["score"]
    torch.manual_seed(seed)
    try:
        tokenizer = AutoTokenizer.from_pretrained(base.path, revision=base.revision)
        model = AutoModelForSequenceClassification.from_pretrained(
            base.path,
            revision=base.revision,
            dtype=torch.float32,
            id2label=dict(enumerate(names)),
            label2id={name: number for number, name in enumerate(names)},
            problem_type="single_label_classification" if classes else "regression",
            ignore_mismatched_sizes=True,
        )
    except (OSError, ValueError) as error:
        raise UserError(f"{base.path} cannot be the base of a classifier: {str(error).splitlines()[0]}") from None
    if model.config.pad_token_id is None:
        model.config.pad_token_id = tokenizer.pad_token_id or tokenizer.eos_token_id or 0
    return model, tokenizer


@torch.no_grad()
def rescale(last: torch.nn.Linear, mean: float, spread: float) -> None:
    """The model learnt standard scores. Its last layer takes them back to the labels' scale."""
    last.weight.mul_(spread)
    if last.bias is not None:
        last.bias.mul_(spread).add_(mean)


def rate_share(step: int, steps: int) -> float:
    """A linear warm-up, and then a linear decay."""
    return min((step + 1) / (WARMUP * steps), 1, (1 - step / steps) / (1 - WARMUP))


def train(
    rows: Sequence[dict[str, Any]],
    task: dict[str, Any],
    config: Transformer,
    seed: int,
    draft: Draft,
    base: Source,
    hardware: Hardware,
) -> Outcome:
    classes = {name: number for number, name in enumerate(task.get("classes", ()))}
    model, tokenizer = load(base, list(classes), seed)
    tokenizer.model_max_length = most = min(config.max_tokens, context_of(model.config, tokenizer))
    targets = torch.tensor([classes.get(row["target"], row["target"]) for row in rows], device=hardware.device)
    head = [layer for layer in model.modules() if isinstance(layer, torch.nn.Linear)][-1]
    centred = head.bias is not None
    mean, spread = (0.0, 1.0) if classes else (targets.mean().item() * centred, targets.std().item() or 1.0)
    state = State(model.to(hardware.device).train(), weight_decay=0.01)
    checkpoint, saved = draft.scratch / "checkpoint.safetensors", time.monotonic()
    if checkpoint.exists():
        state.load(checkpoint)
    per_epoch = math.ceil(len(rows) / config.batch_size)
    steps = math.ceil(config.epochs * per_epoch)
    update, orders = counting("steps", steps), dict[int, list[np.ndarray]]()
    while (step := state.step) < steps:
        epoch = step // per_epoch
        if epoch not in orders:
            orders = {epoch: np.array_split(np.random.default_rng([seed, epoch]).permutation(len(rows)), per_epoch)}
        batch, total = orders[epoch][step % per_epoch], 0.0
        encoded = first_tokens(tokenizer, [rows[row]["text"] for row in batch], most)
        torch.manual_seed(seed + step * 2**32 + step)  # A resumed run drops out the same units.
        for part in like_lengths(encoded, hardware.micro_batch_tokens or PASS_TOKENS[hardware.device]):
            inputs = padded([encoded[row] for row in part], model.config.pad_token_id)
            with hardware.autocast():
                logits = model(**{k: torch.from_numpy(v).to(hardware.device) for k, v in inputs.items()}).logits.float()
            own = targets[batch[part]]
            loss = cross_entropy(logits, own) if classes else mse_loss(logits[:, 0], (own - mean) / spread)
            (loss * len(part) / len(batch)).backward()
            total += loss.item() * len(part) / len(batch)
        if not math.isfinite(total + torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0).item()):
            raise UserError(f"Training diverged at step {step + 1}. Lower classifier.transformer.learning_rate.")
        for group in state.optimizer.param_groups:
            group["lr"] = config.learning_rate * rate_share(step, steps)
        state.optimizer.step()
        state.optimizer.zero_grad()
        state.step, state.log = step + 1, [*state.log[-19:], {"loss": total}]
        update(step + 1, f"loss {total:.3f}")
        if time.monotonic() - saved >= hardware.checkpoint_seconds:
            state.save(checkpoint)
            saved = time.monotonic()
    if not classes:
        rescale(head, mean, spread)
    tokenizer.backend_tokenizer.no_truncation()
    save_model(model, tokenizer, draft.path / "model", "A classifier of documents")
    Notes(task.get("positive"), task.get("scale")).write(draft.path / "model")
    return {"metrics": {"steps": steps, "loss": float(np.mean([entry["loss"] for entry in state.log]))}}
