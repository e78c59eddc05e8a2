"""The part of an epoch in which advisers learn, and the voters' shares are fitted on validation."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot

from eigen_trainer.data.metrics import Targets
from eigen_trainer.fitting.fit import Fit
from eigen_trainer.models.advisers import Adviser
from eigen_trainer.models.ppgnn_plus import PPGNNPlus

STEPS = 3
"""For each epoch. They start from the last epoch's shares, which are close."""
LEAST = 0.01
"""The filter's share. Without it a vote that does no better than chance would be all zeros."""


class Voting:
    def __init__(self, fits: Sequence[Fit], train: Targets, val: Targets) -> None:
        self._fits, self._train, self._val = fits, train, val
        self._models = [fit.model for fit in fits if isinstance(fit.model, PPGNNPlus)]
        classes, dtype = fits[0].problem.classes, fits[0].problem.placement.dtype
        self._known = (val.labels >= 0).to(dtype)
        self._truth = one_hot(val.labels.clamp(min=0), classes).mT.to(dtype)
        self._abstention = torch.zeros_like(self._truth[0])
        seated = [[True, *(each is not None for each in model.seats())] for model in self._models]
        even = torch.tensor(seated, dtype=dtype, device=val.labels.device)
        self._even = even / even.sum(1, keepdim=True)
        self._least = even.new_tensor([LEAST, *[0] * (even.shape[1] - 1)])

    def run(self, own: Tensor) -> Tensor:
        """From the filters' logits on validation to those of the vote, both (S, C, m).

        Leaves the gradients in the advisers, and the new shares in the models.
        """
        ballots = [
            torch.stack([own[number], *(self._consult(number, each) for each in model.seats())])
            for number, model in enumerate(self._models)
        ]
        votes, shares = torch.stack(ballots), torch.stack([model.shares for model in self._models])
        for _ in range(STEPS):
            shares = self._improved(shares, votes)
        for model, new in zip(self._models, shares, strict=True):
            model.shares.copy_(new)
        return _mixed(shares, votes)

    def _consult(self, number: int, adviser: Adviser | None) -> Tensor:
        """(C, m), its logits on validation."""
        if adviser is None:
            return self._abstention
        fit, train = self._fits[number], self._train
        states = adviser.states(fit.model.features)
        with fit.stream.active():
            z = adviser.train()(states.index_select(0, train.nodes[number]))
        smoothing = fit.settings.label_smoothing
        cross_entropy(
            z.T[None], train.labels[number, None], ignore_index=-1, label_smoothing=smoothing
        ).backward()
        with torch.no_grad():
            return adviser.eval()(states.index_select(0, self._val.nodes[number])).T

    def _improved(self, shares: Tensor, votes: Tensor) -> Tensor:
        """A damped Newton step on Σ cross-entropy + |s − even|²/2, from shares (S, V) and votes (S, V, C, m).

        V times the Hessian's diagonal bounds the Hessian. The floor on a node's part of it keeps the step
        short where the vote is sure of itself and wrong.
        """
        p, known = _mixed(shares, votes).softmax(1)[:, None], self._known[:, None]
        centred = votes - (p * votes).sum(2, keepdim=True)
        slopes = -(centred * self._truth[:, None]).sum(2)
        curvatures = (p * centred.square()).sum(2).maximum(slopes.abs() / 2)
        slope, curvature = (known * slopes).sum(2) + shares - self._even, (known * curvatures).sum(2)
        return (shares - slope / (shares.shape[1] * curvature + 1)).maximum(self._least)


def _mixed(shares: Tensor, votes: Tensor) -> Tensor:
    return (shares[:, :, None, None] * votes).sum(1)
