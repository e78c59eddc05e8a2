"""AdaGNN (Dong et al., 2021). With L = I − Ã, each layer filters each channel by itself: H ← H − L H diag(φ).

The first and the last layer also have a linear map, and the first a ReLU. Dropout lies between layers.
"""

import torch
from pydantic import Field
from torch import Tensor, nn

from eigen_trainer.config.settings import BaselineSettings
from eigen_trainer.data.problem import Problem
from eigen_trainer.models.base import COMMON_SPACE, Footprint, Model
from eigen_trainer.ops.dropout import Dropout
from eigen_trainer.ops.layers import Features, affine, starting_weight
from eigen_trainer.ops.sparse import Sparse


class AdaGNNSettings(BaselineSettings):
    layers: int = Field(default=4, ge=2, le=256)


class _OuterLayer(nn.Module):
    """φ = 1 + δ, so that it starts near a GCN layer, and weight decay draws it back there."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight, self.bias = starting_weight(outputs, inputs, outputs), starting_weight(outputs, outputs)
        self.delta = nn.Parameter(0.01 * torch.randn(inputs))

    def forward(self, x: Features, operator: Sparse) -> Tensor:
        # (X − L X diag(φ)) W = Ã X (W + δW) − X δW, in which X stays sparse.
        change = self.delta[..., None] * self.weight
        return operator.times(affine(x, self.weight + change), self.bias) - affine(x, change)


class AdaGNN(Model):
    settings_type = AdaGNNSettings
    space = COMMON_SPACE | {"layers": [2, 4, 8, 16, 32, 128]}
    stacks, rigid = True, ("layers", "hidden")

    def __init__(self, problem: Problem, settings: AdaGNNSettings) -> None:
        super().__init__(problem, settings)
        self.first = _OuterLayer(problem.x.shape[1], settings.hidden)
        self.phi = nn.ParameterList(torch.zeros(settings.hidden) for _ in range(settings.layers - 2))
        self.last = _OuterLayer(settings.hidden, problem.classes)
        self.dropout = Dropout(settings.dropout)

    @classmethod
    def footprint(cls, problem: Problem, settings: AdaGNNSettings) -> Footprint:
        nodes, inputs = problem.x.shape
        return Footprint(0, ((3 * settings.layers + 3) * nodes + 6 * inputs) * settings.hidden)

    def forward(self, features: Features) -> Tensor:
        operator = self.problem.operator("gcn")
        h = self.dropout(self.first(features, operator), relu=True)
        for phi in self.phi:
            h = self.dropout(h.lerp(operator.times(h), phi[..., None, :]))
        return self.last(h, operator)
