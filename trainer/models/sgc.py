"""SGC (Wu et al., 2019): Z = Ã^K X W + b. Ã^K (XW) is cheaper than reading a dense Ã^K X that is kept."""

from dataclasses import dataclass
from typing import ClassVar

import torch

from trainer.layers import Features, Linear, affine, drop_features
from trainer.models.base import Filtered
from trainer.models.mlp import LogisticRegression, RegressionSettings
from trainer.models.polynomial import PolynomialModel, PolynomialSettings
from trainer.problem import Problem
from trainer.settings import ORDER, setting


@dataclass(frozen=True)
class SGCSettings(RegressionSettings, PolynomialSettings):
    order: int = setting(2, ORDER)
    filter_dropout: ClassVar[float] = 0.0  # type: ignore[misc]


class SGC(PolynomialModel):
    settings_type = SGCSettings
    space = LogisticRegression.space | {"order": [1, 2]}
    mlp: Linear

    def __init__(self, problem: Problem, settings: SGCSettings) -> None:
        super().__init__(problem, settings)
        self.register_buffer("gamma", torch.eye(settings.order + 1)[-1], persistent=False)

    def forward(self, features: Features) -> Filtered:
        x = drop_features(features, self.settings.dropout, self.training)
        return self._filtered(affine(x, self.mlp.weight), self.mlp.bias)
