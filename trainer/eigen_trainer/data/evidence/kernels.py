"""Kernel ridge regression of the labels on both ends, for graphs that are small enough for its cubic cost."""

import numpy as np
import torch
from torch import Tensor

from eigen_trainer.data.bands import Band
from eigen_trainer.data.evidence.source import Witness, fitted_shares, unit_scales
from eigen_trainer.data.problem import Problem

SHARPNESS, STRENGTH = 3, 0.1


class KernelRidge(Witness):
    """Its prediction for a node, fitted without the node's label, under two kernels exp(3 (cos − 1)).

    The cosine is that between rows of U, with weights on the columns: one falls slowly with the rank, and the
    other keeps about a hundred from each end.
    """

    channels, traits, most_nodes = 2, 0, 6000

    def __init__(self, problem: Problem, *bands: Band) -> None:
        super().__init__(problem)
        ranks = np.concatenate([band.ranks for band in bands])
        self._kernels = []
        if len(ranks) and self.width:
            u = torch.hstack(
                [self.placed(problem.layout.read(slice(None), b.columns)) for b in bands if len(b)]
            )
            for weights in (ranks**-0.5, 1 / (1 + (ranks / 100) ** 4)):
                rows = u * self.placed(weights)
                rows *= unit_scales(rows.norm(dim=1))
                self._kernels.append((rows @ rows.T).sub_(1).mul_(SHARPNESS).exp_())

    def __call__(self, y: Tensor, prior: Tensor) -> tuple[Tensor, Tensor]:
        if not self._kernels:
            return self.silence(y)
        seen, fits = y.sum(1).nonzero()[:, 0], []
        for kernel in self._kernels:
            rows = kernel[seen].double()
            gram = rows[:, seen] + STRENGTH * torch.eye(len(seen), device=y.device)
            inverse = torch.cholesky_inverse(torch.linalg.cholesky(gram))
            weights = inverse @ y[seen].double()
            fits.append(
                (rows.T @ weights).index_copy_(0, seen, y[seen] - weights / inverse.diagonal()[:, None])
            )
        return fitted_shares(torch.stack(fits, 1), prior), y[:, :0]
