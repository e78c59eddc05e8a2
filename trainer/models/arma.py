"""ARMA (Bianchi et al., 2021) as the PP-GNN paper runs it: one layer from the features to the classes.

Z is the mean of several stacks. Each starts from H = X and repeats H ← ReLU(A H W + dropout(X) V + b), with
A the operator `sym`.
"""

from dataclasses import dataclass

from torch import Tensor

from trainer.filters.sparse import Sparse
from trainer.layers import Features
from trainer.models.base import LINEAR_SPACE, Footprint, Model
from trainer.models.feeding import Operand, fed
from trainer.problem import Problem
from trainer.settings import DEPTH, LinearSettings, setting


@dataclass(frozen=True)
class ARMASettings(LinearSettings):
    stacks: int = setting(2, DEPTH)
    layers: int = setting(2, DEPTH)


class ARMA(Model):
    settings_type = ARMASettings
    space = LINEAR_SPACE | {"stacks": {"low": 1, "high": 10}, "layers": {"low": 1, "high": 10}}

    def __init__(self, problem: Problem, settings: ARMASettings) -> None:
        from torch_geometric.nn import ARMAConv

        super().__init__(problem, settings)
        s, inputs = settings, problem.features.shape[1]
        self.conv = fed(ARMAConv(inputs, problem.classes, s.stacks, s.layers, dropout=s.dropout))

    @classmethod
    def footprint(cls, problem: Problem, settings: ARMASettings) -> Footprint:
        x, width = problem.features, (settings.layers + 1) * settings.stacks * problem.classes
        nodes, inputs = x.shape
        dropped = 2 * len(x.values) if isinstance(x, Sparse) else nodes * inputs
        weights = width * (inputs + problem.classes)
        return Footprint(weights, 2 * weights + 4 * width * nodes + settings.layers * dropped)

    def forward(self, features: Features) -> Tensor:
        return self.conv(Operand(features), self.problem.operator("sym"))
