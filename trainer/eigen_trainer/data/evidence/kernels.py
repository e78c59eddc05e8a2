"""Kernel ridge regressions of the labels, for graphs that are small enough for their cubic cost."""

from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from eigen_trainer.data.bands import Band
from eigen_trainer.data.evidence.source import Witness, fitted_shares, unit_scales
from eigen_trainer.data.problem import Problem
from eigen_trainer.data.scaling import hub_weighted
from eigen_trainer.ops.sparse import Sparse

HUB_POWER = 0.7


class KernelRidge(Witness):
    """Its prediction for a node, fitted without the node's label, under kernels exp(sharpness (cos − 1))."""

    traits, most_nodes = 0, 6000
    sharpness: ClassVar[float]
    strength: ClassVar[float]

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._kernels = list[Tensor]()
        if self.width:  # 4 bytes for an entry of each kernel, and about 16 more while one is solved
            needed = (4 * self.width + 16) * problem.graph.nodes**2
            problem.placement.require(needed, "The labels' evidence", "Set `labels` to 0")

    def add(self, cosines: Tensor) -> None:
        self._kernels.append(cosines.sub_(1).mul_(self.sharpness).exp_())

    def __call__(self, y: Tensor, prior: Tensor) -> tuple[Tensor, Tensor]:
        if not self._kernels:
            return self.silence(y)
        seen, fits = y.sum(1).nonzero()[:, 0], []
        for kernel in self._kernels:
            rows = kernel[seen].double()
            gram = rows[:, seen] + self.strength * torch.eye(len(seen), device=y.device)
            inverse = torch.cholesky_inverse(torch.linalg.cholesky(gram))
            weights = inverse @ y[seen].double()
            fits.append(
                (rows.T @ weights).index_copy_(0, seen, y[seen] - weights / inverse.diagonal()[:, None])
            )
        return fitted_shares(torch.stack(fits, 1), prior), y[:, :0]


class NeighbourKernel(KernelRidge):
    """The cosine is that between rows of A, in which hubs count more. It needs no eigenpairs."""

    channels, sharpness, strength = 1, 5, 0.02

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        if self.width:
            rows = hub_weighted(problem.graph.adjacency, HUB_POWER)
            self.add(Sparse.of(rows, problem.placement).times(self.placed(rows.T.toarray(order="C"))))


class SpectralKernels(KernelRidge):
    """The cosines are those between rows of U at both ends, with weights on the columns: one falls slowly
    with the rank, and the other keeps about a hundred from each end."""

    channels, sharpness, strength = 2, 3, 0.1

    def __init__(self, problem: Problem, *bands: Band) -> None:
        super().__init__(problem)
        ranks = np.concatenate([band.ranks for band in bands])
        if len(ranks) and self.width:
            u = torch.hstack(
                [self.placed(problem.layout.read(slice(None), b.columns)) for b in bands if len(b)]
            )
            for weights in (ranks**-0.5, 1 / (1 + (ranks / 100) ** 4)):
                rows = u * self.placed(weights)
                rows *= unit_scales(rows.norm(dim=1))
                self.add(rows @ rows.T)
