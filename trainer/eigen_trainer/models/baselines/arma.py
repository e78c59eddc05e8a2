"""ARMA (Bianchi et al., 2021) as the PP-GNN paper runs it: one layer from the features to the classes.

Z is the mean of several stacks. Each starts from H = X and repeats H ← ReLU(A H W + dropout(X) V + b), with
A the operator `sym`.
"""

from torch import Tensor

from eigen_storage.system.libraries import pyg_layers
from eigen_trainer.config.settings import BaselineSettings, Depth, LinearSettings
from eigen_trainer.data.problem import Problem
from eigen_trainer.models.base import LINEAR_SPACE, Footprint, Model
from eigen_trainer.models.baselines.feeding import Operand, fed
from eigen_trainer.ops.dropout import Dropout
from eigen_trainer.ops.layers import Features


class ARMASettings(BaselineSettings, LinearSettings):
    stacks: Depth = 2
    layers: Depth = 2


class ARMA(Model):
    settings_type = ARMASettings
    space = LINEAR_SPACE | {"stacks": {"low": 1, "high": 10}, "layers": {"low": 1, "high": 10}}

    def __init__(self, problem: Problem, settings: ARMASettings) -> None:
        super().__init__(problem, settings)
        s, inputs = settings, problem.x.shape[1]
        self.conv = fed(pyg_layers().ARMAConv(inputs, problem.classes, s.stacks, s.layers, dropout=s.dropout))
        self.dropout = Dropout(s.dropout)

    @classmethod
    def footprint(cls, problem: Problem, settings: ARMASettings) -> Footprint:
        (nodes, inputs), width = problem.x.shape, (settings.layers + 1) * settings.stacks * problem.classes
        weights = width * (inputs + problem.classes)
        return Footprint(weights, 2 * weights + 4 * width * nodes + settings.layers * problem.entries)

    def forward(self, features: Features) -> Tensor:
        return self.conv(Operand(features, dropout=self.dropout), self.problem.operator("sym"))
