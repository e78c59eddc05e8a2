"""The labels, filtered through bands of one end of the spectrum."""

import numpy as np
import torch
from torch import Tensor

from eigen_trainer.data.bands import Band
from eigen_trainer.data.evidence.source import Witness, centred
from eigen_trainer.data.problem import Problem
from eigen_trainer.data.scaling import bumps

ROWS = 8192


class BandSums(Witness):
    """U g Uᵀ Y − diag(U g Uᵀ) Y, over its noise, for Gaussians g of the log rank.

    The traits are the logarithms of those diagonals: how much of a node lies in each band.
    """

    channels = traits = 6
    most_nodes = 50_000
    """Beyond that the sums are most of the evidence's memory, and beside the ridge's they only overfit."""

    def __init__(self, problem: Problem, band: Band) -> None:
        super().__init__(problem)
        self._band, u = band, problem.layout
        if not len(band):
            return
        g = np.zeros((u.columns, self.channels))
        g[band.columns] = bumps(np.log(band.ranks), self.channels, np.log(band.ranks[-1]))
        self._g, both = self.placed(g.T.copy()), self.placed(np.hstack([g, g**2])[band.columns])
        blocks = (u.read(slice(first, first + ROWS), band.columns) for first in range(0, u.nodes, ROWS))
        self._own, energy = torch.cat([self.placed(each).square() @ both for each in blocks]).chunk(2, 1)
        self._noise = energy + 1e-3 * energy.mean(0) + 1e-12
        logs = (self._own / (self._own.mean(0) + 1e-12) + 1e-4).log()
        self._traits = (logs - logs.mean(0)) / (logs.std(0, correction=0) + 0.1)

    def __call__(self, y: Tensor, prior: Tensor) -> tuple[Tensor, Tensor]:
        if not len(self._band):
            return self.silence(y)
        if not self.width:
            return self.silence(y)[0], self._traits
        u, reach = self.problem.basis, self.problem.layout.reach(self._band.columns)
        filtered = u.expand(
            self._g[:, None] * u.project(y[None], None, [reach]), None, [reach] * self.channels
        )
        sums = centred(filtered.transpose(0, 1) - self._own[..., None] * y[:, None], prior)
        return sums / (
            sums.square().mean(2, keepdim=True) + y.mean() * self._noise[..., None]
        ).sqrt(), self._traits
