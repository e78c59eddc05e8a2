"""The advisers that look one hop away."""

from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from eigen_trainer.data.problem import Problem
from eigen_trainer.data.scaling import bumps, hub_weighted, neighbour_means
from eigen_trainer.models.advisers.base import Adviser
from eigen_trainer.ops.layers import Features, Linear, affine, starting_weight
from eigen_trainer.ops.sparse import Sparse

BUMPS = 24


class _Shallow(Adviser):
    def __init__(self, problem: Problem, width: int, dropout: float) -> None:
        super().__init__()
        self.problem = problem
        self.bias = starting_weight(width, width)
        self.head = Linear(width, problem.classes, dropout, relu=True)

    def forward(self, states: Tensor) -> Tensor:
        return self.head(states + self.bias[..., None, :])


class Context(_Shallow):
    """Own features, the neighbours' mean and the degree: S = 3 (X W_own + D⁻¹A X W_near) + R W_degree."""

    def __init__(self, problem: Problem, width: int, dropout: float) -> None:
        super().__init__(problem, width, dropout)
        inputs = problem.x.shape[1]
        self.weight = starting_weight(inputs, inputs, 2 * width)
        self.degree = starting_weight(BUMPS, BUMPS, width)

    def states(self, features: Features) -> Tensor:
        own, near = affine(features, self.weight).chunk(2, dim=-1)
        both = own + self.problem.once(neighbour_means).times(near)
        return affine(self.problem.once(_degree_bumps), self.degree).add(both, alpha=3)


class Links(_Shallow):
    """Who a node's neighbours are: S = B E, where B is A D^p with rows of length 1.

    E has a row for each node. It starts at 0, so that the order of the nodes has no say.
    """

    by_node: ClassVar = {"table": 0}

    def __init__(self, problem: Problem, width: int, dropout: float, hub_power: float) -> None:
        super().__init__(problem, width, dropout)
        self.table, self._power = nn.Parameter(torch.zeros(problem.graph.nodes, width)), hub_power

    def states(self, features: Features) -> Tensor:
        return self.problem.once(_hub_weighted, self._power).times(self.table)

    def forward(self, states: Tensor) -> Tensor:
        return super().forward(states * (10 * (states.square().sum(-1, keepdim=True) + 0.1).rsqrt()))


def _hub_weighted(problem: Problem, power: float) -> Sparse:
    return Sparse.of(hub_weighted(problem.graph.adjacency, power), problem.placement)


def _degree_bumps(problem: Problem) -> Tensor:
    """R, (n, BUMPS): Gaussians of log(1 + degree), evenly spaced up to the largest."""
    place, logs = problem.placement, np.log1p(np.diff(problem.graph.adjacency.indptr))
    heights = bumps(logs, BUMPS, np.log1p(problem.extent.neighbours))
    return torch.as_tensor(heights, dtype=place.dtype, device=place.device)
