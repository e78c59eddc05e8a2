"""SGC (Wu et al., 2019): Z = Ã^K X W + b. Ã^K (XW) is cheaper than reading a dense Ã^K X that is kept."""

from typing import ClassVar

import torch

from eigen_trainer.config.settings import Order
from eigen_trainer.data.problem import Problem
from eigen_trainer.models.base import Filtered
from eigen_trainer.models.baselines.mlp import LogisticRegression, RegressionSettings
from eigen_trainer.models.polynomial import PolynomialModel, PolynomialSettings
from eigen_trainer.ops.layers import Features, Linear, affine, dropped


class SGCSettings(RegressionSettings, PolynomialSettings):
    order: Order = 2
    filter_dropout: ClassVar[float] = 0.0  # type: ignore[misc]


class SGC(PolynomialModel):
    settings_type = SGCSettings
    space = LogisticRegression.space | {"order": [1, 2]}
    mlp: Linear

    def __init__(self, problem: Problem, settings: SGCSettings) -> None:
        super().__init__(problem, settings)
        self.constant("gamma", torch.eye(settings.order + 1)[-1])

    def forward(self, features: Features) -> Filtered:
        x = dropped(features, self.mlp.dropout)
        return self._filtered(affine(x, self.mlp.weight), self.mlp.bias)
