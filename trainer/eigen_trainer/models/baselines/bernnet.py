"""BernNet (He et al., 2021), with L = I − A for the operator `sym`:

Z = Σ_k ReLU(θ_k) C(K, k) / 2^K (2I − L)^(K-k) L^k MLP(X)
"""

import torch
from torch import Tensor, nn

from eigen_trainer.config.settings import Positive, Rate
from eigen_trainer.data.problem import Problem
from eigen_trainer.models.base import COMMON_SPACE
from eigen_trainer.models.polynomial import PolynomialModel, PolynomialSettings
from eigen_trainer.ops.filters.polynomial import CHEBYSHEV, bernstein_to_chebyshev
from eigen_trainer.ops.optimizers import Group


class BernNetSettings(PolynomialSettings):
    filter_dropout: Rate = 0.5
    filter_lr: Positive = 0.01


class BernNet(PolynomialModel):
    settings: BernNetSettings
    settings_type = BernNetSettings
    space = COMMON_SPACE | {
        "filter_lr": [0.001, 0.002, 0.01, 0.05],
        "filter_dropout": COMMON_SPACE["dropout"],
    }
    operator, basis = "sym", CHEBYSHEV
    change: Tensor

    def __init__(self, problem: Problem, settings: BernNetSettings) -> None:
        super().__init__(problem, settings)
        self.theta = nn.Parameter(torch.ones(settings.order + 1))
        self.constant("change", bernstein_to_chebyshev(settings.order))

    def coefficients(self) -> Tensor:
        return (self.theta.relu()[..., None] * self.change).sum(-2)

    def groups(self) -> list[Group]:
        return self._with_filter_rate(self.settings.filter_lr)
