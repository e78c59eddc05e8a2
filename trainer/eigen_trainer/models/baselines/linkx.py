"""LINKX (Lim et al., 2021), which embeds a node's row of A and its features apart, and passes no messages:

Z = MLP(ReLU(W [H_A ‖ H_X] + H_A + H_X)), with H_A = A E and H_X = X V
"""

from typing import ClassVar

import torch
from torch import Tensor

from eigen_trainer.config.settings import BaselineSettings
from eigen_trainer.data.problem import Problem
from eigen_trainer.data.scaling import unitless
from eigen_trainer.models.base import Footprint, Model
from eigen_trainer.ops.layers import Features, Linear, starting_weight
from eigen_trainer.ops.normalising import Norm
from eigen_trainer.ops.sparse import Sparse


class LINKX(Model):
    settings_type = BaselineSettings
    stacks, rigid = True, ("hidden",)
    by_node: ClassVar = {"table": 0}

    def __init__(self, problem: Problem, settings: BaselineSettings) -> None:
        super().__init__(problem, settings)
        (nodes, inputs), width = problem.x.shape, settings.hidden
        self.table, self.own = starting_weight(nodes, nodes, width), Linear(inputs, width, 0.0)
        self.mix, self.last = Linear(2 * width, width, 0.0), Linear(width, width, 0.0, relu=True)
        self.norm, self.head = Norm(width), Linear(width, problem.classes, settings.dropout)

    @classmethod
    def footprint(cls, problem: Problem, settings: BaselineSettings) -> Footprint:
        size = problem.graph.nodes * settings.hidden
        return Footprint(size + 3 * settings.hidden**2, 10 * size)

    def forward(self, features: Features) -> Tensor:
        links, own = self.problem.once(_adjacency).times(self.table), self.own(features)
        joined = self.mix(torch.cat([links, own], -1)) + links + own
        return self.head(self.norm(self.last(joined).relu()))


def _adjacency(problem: Problem) -> Sparse:
    return Sparse.of(unitless(problem.graph.adjacency), problem.placement, symmetric=True)
