"""The general FIR filter of the PP-GNN paper (A.5): Z = Σ_k Ã^k X H_k.

Dropout and weight decay act on the H_k. With both at 0 it is the paper's unconstrained form.
"""

from torch import Tensor

from eigen_trainer.config.settings import BaselineSettings, LinearSettings, Order
from eigen_trainer.data.problem import Problem
from eigen_trainer.models.base import LINEAR_SPACE, Footprint, Model
from eigen_trainer.ops.dropout import Dropout
from eigen_trainer.ops.layers import Features, affine, starting_weight


class GFIRSettings(BaselineSettings, LinearSettings):
    order: Order = 10


class GFIR(Model):
    settings: GFIRSettings
    settings_type = GFIRSettings
    space = LINEAR_SPACE
    stacks, rigid = True, ("order",)

    def __init__(self, problem: Problem, settings: GFIRSettings) -> None:
        super().__init__(problem, settings)
        inputs = problem.x.shape[1]
        self.weight = starting_weight(inputs, inputs, settings.order + 1, problem.classes)
        self.dropout = Dropout(settings.dropout)

    @classmethod
    def footprint(cls, problem: Problem, settings: GFIRSettings) -> Footprint:
        (nodes, inputs), width = problem.x.shape, (settings.order + 1) * problem.classes
        return Footprint(inputs * width, 3 * (nodes + inputs) * width)

    def forward(self, features: Features) -> Tensor:
        weight = self.dropout(self.weight.flatten(-2))
        *lower, z = affine(features, weight).split(self.problem.classes, dim=-1)
        for term in reversed(lower):  # Horner's rule, so that Ã meets only C columns
            z = self.problem.operator("gcn").times(z) + term
        return z
