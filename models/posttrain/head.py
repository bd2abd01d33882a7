"""A reward model of which only the head is fitted, on a frozen model's lower layers."""

import torch
from torch import Tensor
from torch.nn.functional import softplus

from ...core.artifacts import Outcome
from ...core.errors import UserError
from ...core.jsonl import write_jsonl
from ...core.recipe.training import Ranking
from ..folders import context_of, load_format, save_model, start_reward_model
from ..hardware import Hardware
from ..trackers import check_trackers, tracking
from .checkpoints import LOG
from .logistic import Fit, best_of, fit_path, share_positive
from .scoring import ranked_pairs, ranking_summary
from .states import Joined, join_rankings, read_states
from .training import Job


def differences(joined: Joined, states: Tensor) -> tuple[Tensor, Tensor]:
    """For each pair, the better answer's state less the worse one's, and the number of its prompt."""
    better, worse = ranked_pairs(joined.rankings.trees)
    answers, prompts = torch.tensor(joined.answers), torch.tensor(joined.prompts)
    return states[answers[better]].sub_(states[answers[worse]]), prompts[better]


def fit_head(job: Job, hardware: Hardware) -> Outcome:
    config, format = job.config, load_format(job.start)
    assert isinstance(config, Ranking)
    check_trackers(hardware.report_to)
    limit = min(config.max_length, context_of(job.start))
    taught, held_out = join_rankings(format, job.rows, limit, config), join_rankings(format, job.checks, limit, None)
    taught.rankings.require("The reward model has nothing to train on")
    if len(taught.trees) < 2:
        raise UserError("fit_head chooses its penalty by leaving prompts out, and all these pairs have one prompt.")
    states = read_states(job.start, config.head_depth, taught.trees + held_out.trees, job.draft.scratch, hardware)
    if not states.isfinite().all():
        raise UserError(f"{job.start.path} gives values that are not finite, in {hardware.precision}.")
    best = best_of(path := fit_path(*differences(taught, states)))
    layers = save_with_head(job, config.head_depth, best.weights)
    metrics = {"layers": layers, "penalty": best.penalty, "loss": best.loss, "fold_accuracy": best.fold_accuracy}
    measured = {}
    if held_out.trees:
        margins = differences(held_out, states[max(taught.answers) + 1 :])[0] @ best.weights
        measured = {"accuracy": share_positive(margins), "loss": softplus(-margins).mean().item()}
        metrics |= ranking_summary(measured, held_out.rankings.trees)
    write_logs(job, hardware, path, measured)
    checked = {"validation": held_out.rankings.counts} if job.checks else {}
    return {"counts": taught.rankings.counts, "metrics": metrics | checked}


def save_with_head(job: Job, depth: float, weights: Tensor) -> int:
    """Return the number of layers kept."""
    torch.manual_seed(0)
    model, format = start_reward_model(job.start, depth)
    model.score.weight.data.copy_(weights)
    if model.score.bias is not None:
        model.score.bias.data.zero_()
    save_model(model, format.tokenizer, job.draft.path / "model", "Reward model")
    return model.config.get_text_config().num_hidden_layers


def write_logs(job: Job, hardware: Hardware, path: list[Fit], measured: dict[str, float]) -> None:
    """Each penalty that was tried stands as a step."""
    entries = [
        {"step": step, "penalty": fit.penalty, "loss": fit.loss, "mean_validation_loss": fit.fold_loss}
        for step, fit in enumerate(path, 1)
    ]
    write_jsonl(job.draft.path / LOG, entries)
    with tracking(hardware.report_to, job.draft.path, 1) as track:
        for step, fit in enumerate(path, 1):
            track(step, {"train/loss": fit.loss, "train/penalty": fit.penalty, "train/fold_loss": fit.fold_loss})
        track(len(path), {f"eval/{name}": value for name, value in measured.items()})
