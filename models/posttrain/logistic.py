"""A linear score that orders pairs: logistic regression on their differences, with its penalty chosen by folds."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import softplus

FOLDS = 5
PENALTIES = [10 ** (half / 2) for half in range(4, -9, -1)]
"""From 100 down, so that each fit starts from a like one."""
# Weak penalties are the slow ones to fit, so the search ends this many after the best.
PATIENCE = 2
MOST_ITERATIONS = 300


class Fit(NamedTuple):
    weights: Tensor
    penalty: float
    loss: float
    fold_loss: float
    """Of each pair under the weights that were fitted without its fold."""
    fold_accuracy: float


def share_positive(margins: Tensor) -> float:
    """A tie counts as half."""
    return (margins.sign().mean().item() + 1) / 2


def descend(weights: Tensor, features: Tensor, shares: Tensor, penalty: float) -> None:
    """Each column of `weights` is a fit of its own, in which a pair counts by that column of `shares`."""
    optimizer = torch.optim.LBFGS(
        [weights], max_iter=MOST_ITERATIONS, history_size=10, tolerance_grad=1e-5, line_search_fn="strong_wolfe"
    )

    def objective() -> Tensor:
        optimizer.zero_grad()
        loss = (softplus(-(features @ weights).double()) * shares).sum() + penalty / 2 * weights.double().square().sum()
        loss.backward()
        return loss

    optimizer.step(objective)


def fit_path(differences: Tensor, groups: Tensor) -> list[Fit]:
    """A fit for each penalty tried. Rows are the better side less the worse, and those of a group share a fold.

    Groups are numbered from 0, and there are at least two.
    """
    scale = differences.square().mean(0).sqrt()
    scale = torch.where(scale > 0, scale, 1)
    features, folds = differences / scale, groups % FOLDS
    # The last column leaves out no fold.
    taken = folds[:, None] != torch.arange(int(folds.max()) + 2)
    weights = torch.zeros(len(scale), taken.shape[1], requires_grad=True)
    path: list[Fit] = []
    for penalty in PENALTIES:
        descend(weights, features, taken / taken.sum(0), penalty)
        margins = features @ weights.detach()
        unseen = margins.gather(1, folds[:, None])
        loss, fold_loss = (softplus(-own).mean().item() for own in (margins[:, -1], unseen))
        path.append(Fit(weights.detach()[:, -1] / scale, penalty, loss, fold_loss, share_positive(unseen)))
        if best_of(path).penalty > path[-PATIENCE:][0].penalty:
            break
    return path


def best_of(path: list[Fit]) -> Fit:
    return min(path, key=lambda fit: fit.fold_loss)
