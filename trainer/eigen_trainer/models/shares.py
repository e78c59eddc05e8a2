"""Fitting the voters' shares to labels."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import one_hot

LEAST = 0.01
"""The first voter's share. Without it a vote that does no better than chance would be all zeros."""
FOLDS, FOLD_STEPS = 5, 40


class Ballot:
    """S sets of labels, (S, m) with -1 for a node that does not count, for votes that are (S, V, C, m)."""

    def __init__(self, labels: Tensor, classes: int, seated: Sequence[bool], like: Tensor) -> None:
        self._known = (labels >= 0).to(like.dtype)[:, None]
        self._truth = one_hot(labels.clamp(min=0), classes).mT.to(like.dtype)[:, None]
        self._even = like.new_tensor(seated) / sum(seated)
        self._least = like.new_tensor([LEAST, *[0] * (len(seated) - 1)])

    def improved(self, shares: Tensor, votes: Tensor, steps: int) -> Tensor:
        """Damped Newton steps on Σ cross-entropy + |s − even|²/2, from shares (S, V).

        V times the Hessian's diagonal bounds the Hessian. The floor on a node's part of it keeps a step
        short where the vote is sure of itself and wrong.
        """
        for _ in range(steps):
            p = mixed(shares, votes).softmax(1)[:, None]
            centred = votes - (p * votes).sum(2, keepdim=True)
            slopes = -(centred * self._truth).sum(2)
            curvatures = (p * centred.square()).sum(2).maximum(slopes.abs() / 2)
            slope = (self._known * slopes).sum(2) + shares - self._even
            curvature = (self._known * curvatures).sum(2)
            shares = (shares - slope / (shares.shape[1] * curvature + 1)).maximum(self._least)
        return shares


def mixed(shares: Tensor, votes: Tensor) -> Tensor:
    return (shares[:, :, None, None] * votes).sum(1)


def cross_fitted(shares: Tensor, votes: Tensor, labels: Tensor, seated: Sequence[bool]) -> Tensor:
    """(1, C, m): one fit's vote, with each node's shares fitted again without the fold that it lies in."""
    folds = torch.arange(FOLDS, device=votes.device)[:, None]
    left_out = torch.arange(labels.shape[1], device=votes.device) % FOLDS == folds
    ballot = Ballot(labels.where(~left_out, -1), votes.shape[2], seated, shares)
    own = ballot.improved(shares.expand(FOLDS, -1), votes, FOLD_STEPS)
    return (mixed(own, votes) * left_out[:, None]).sum(0, keepdim=True)
