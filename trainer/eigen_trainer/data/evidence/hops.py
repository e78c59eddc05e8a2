"""The labels one and two hops away, which needs no eigenpairs."""

import numpy as np
import torch
from torch import Tensor

from eigen_trainer.data.evidence.source import Witness, roots
from eigen_trainer.data.problem import Problem
from eigen_trainer.data.scaling import bumps, unitless
from eigen_trainer.ops.sparse import Sparse

BUMPS = 8
DOUBTS = (1, 0.25, 1, 0.25, 0.25)
"""How many labels the prior counts for in each channel."""


class HopCounts(Witness):
    """Two counts among the neighbours and three among theirs, which give hubs more or less weight."""

    channels = len(DOUBTS)
    traits = BUMPS + channels

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        a = unitless(problem.graph.adjacency)
        self._a, self._squares = (Sparse.of(each, problem.placement, True) for each in (a, a.power(2)))
        degrees = a.sum(axis=1)
        self._inverse = self.placed(1 / np.maximum(degrees, 1))[:, None]
        self._bumps = self.placed(bumps(np.log1p(degrees), BUMPS, np.log1p(problem.extent.degree)))

    def __call__(self, y: Tensor, prior: Tensor) -> tuple[Tensor, Tensor]:
        a, inverse = self._a, self._inverse
        quiet = 3 * inverse.sqrt() * y
        near, near_quiet = a.times(y), a.times(quiet)
        routes = (y, near, torch.ones_like(inverse)), (y, near, inverse), (quiet, near_quiet, inverse)
        # The second term is the walks that lead back to where they began.
        far = [a.times(via * step) - self._squares.times(via) * own for own, step, via in routes]
        counts = torch.stack([near, near_quiet, *far], 1).clamp(min=0)
        totals, doubts = counts.sum(2, keepdim=True), y.new_tensor(DOUBTS)[:, None]
        shares = (counts + doubts * prior) / (totals + doubts)
        return roots(shares, prior), torch.cat([self._bumps, totals[..., 0].log1p() / 3], 1)
