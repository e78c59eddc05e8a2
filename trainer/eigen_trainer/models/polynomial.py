"""What the polynomial baselines share: Z = Σ_j γ_j P_j(Ã) Z₀, where Z₀ is an MLP's or a linear layer's."""

from typing import ClassVar, Literal

import numpy as np
from torch import Tensor

from eigen_storage.records.graph import Operator
from eigen_trainer.config.settings import BaselineSettings, Fraction, Order, Positive, Rate, Settings
from eigen_trainer.data.problem import Problem
from eigen_trainer.models.base import Filtered, Model, Response
from eigen_trainer.ops.dropout import Dropout
from eigen_trainer.ops.filters.polynomial import (
    POWERS,
    PolynomialTerm,
    Recurrence,
    pagerank_weights,
    random_weights,
)
from eigen_trainer.ops.layers import Features, encoder
from eigen_trainer.ops.optimizers import Group

TELEPORT_SPACE = {"alpha": [0.1, 0.2, 0.5, 0.9]}


class PolynomialSettings(BaselineSettings):
    order: Order = 10
    filter_dropout: Rate = 0.0


class LearnedSettings(Settings):
    """For coefficients of powers that are learned, as GPR-GNN's are."""

    init: Literal["pagerank", "random"] = "pagerank"
    alpha: Fraction = 0.5
    filter_lr: Positive | None = None

    def start(self, degree: int, *copies: int) -> Tensor:
        if self.init == "random":
            return random_weights(*copies, degree + 1)
        return pagerank_weights(self.alpha, degree).repeat(*copies, 1)


class PolynomialModel(Model):
    """A subclass sets `gamma`, as a parameter or as a buffer, or works out its `coefficients` otherwise."""

    settings: PolynomialSettings
    ends_in_filter = stacks = True
    operator: ClassVar[Operator] = "gcn"
    basis: ClassVar[Recurrence] = POWERS
    gamma: Tensor

    def __init__(self, problem: Problem, settings: PolynomialSettings) -> None:
        super().__init__(problem, settings)
        self.mlp = encoder(problem.x.shape[1], settings.hidden, problem.classes, settings.dropout)
        self.dropout = Dropout(settings.filter_dropout)

    def coefficients(self) -> Tensor:
        """(..., order + 1), in `basis`."""
        return self.gamma

    def forward(self, features: Features) -> Filtered:
        return self._filtered(self.mlp(features))

    def _filtered(self, z0: Tensor, bias: Tensor | None = None) -> Filtered:
        signal = self.dropout(z0)
        term = PolynomialTerm(signal, self.coefficients(), self.problem.operator(self.operator), self.basis)
        return Filtered(polynomial=term, bias=bias)

    def response(self, values: np.ndarray) -> Response:
        h = self.coefficients().numpy(force=True) @ self.basis.at(values, self.settings.order)
        return Response(self.operator, {"polynomial": h})

    def _with_filter_rate(self, rate: float | None) -> list[Group]:
        """For learned coefficients, which get no weight decay."""
        s, gamma = self.settings, self.parameters(recurse=False)
        return [Group(self.mlp.parameters(), s.lr, s.weight_decay), Group(gamma, rate or s.lr, 0.0)]
